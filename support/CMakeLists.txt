# Header-only, so that the runtime needs no shared library beyond the standard ones.
gamut_library(support PUBLIC $<BUILD_LOCAL_INTERFACE:fmt::fmt-header-only>)
