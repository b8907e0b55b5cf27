/* The C interface to gamut's runtime. session.h has the same for C++.
 *
 * A function that can fail returns NULL or nonzero, and gamut_last_error() then says why. Strings and shapes that
 * gamut returns last as long as the session. Tensors are dense, row-major and in the CPU's memory. */
#ifndef GAMUT_RUNTIME_GAMUT_H
#define GAMUT_RUNTIME_GAMUT_H

#include <dlpack/dlpack.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using): this is C */

/* A loaded file, which any number of sessions and threads may share. */
typedef struct GamutModel GamutModel;
/* Memory and state for one call at a time. Calls on different sessions share the process's cores. */
typedef struct GamutSession GamutSession;

typedef struct {
  const char* name;
  DLDataType dtype;
  int ndim;
} GamutTensorInfo;

/* The sizes that an axis takes. A fixed one has min == max, and an unbounded one has max == INT64_MAX. */
typedef struct {
  const char* name;
  int64_t min, opt, max;
} GamutRange;

/* NOLINTEND(modernize-use-using) */

/* The message for this thread's last failure. */
const char* gamut_last_error(void);

GamutModel* gamut_model_load(const char* path);
/* Its sessions keep working. */
void gamut_model_free(GamutModel* model);

/* `function` may be NULL for the first, and `threads` 0 for every core that the process may use. */
GamutSession* gamut_session_create(const GamutModel* model, const char* function, int threads);
void gamut_session_free(GamutSession* session);

/* For a model that was compiled with --state. A call that fails leaves the state as it was. */

/* Empties the state. */
int gamut_session_reset(GamutSession* session);
/* Keeps the first `size` positions of the state along a dim, such as "past". */
int gamut_session_truncate(GamutSession* session, const char* dim, int64_t size);
/* A new session that goes on from the same state. */
GamutSession* gamut_session_copy(const GamutSession* session);
/* The size that a dim has in the state. */
int gamut_state_size(const GamutSession* session, const char* dim, int64_t* size);

size_t gamut_input_count(const GamutSession* session);
size_t gamut_output_count(const GamutSession* session);
int gamut_input_info(const GamutSession* session, size_t input, GamutTensorInfo* info);
int gamut_output_info(const GamutSession* session, size_t output, GamutTensorInfo* info);
int gamut_input_range(const GamutSession* session, size_t input, size_t axis, GamutRange* range);

/* Checks a call without running it, and describes its outputs in `outputs`, all but their data. Their shapes hold
 * until the session's next plan or run, and an axis that depends on data is -1. `arena_bytes`, unless NULL, gets the
 * working memory that the call needs. */
int gamut_plan(GamutSession* session, const DLTensor* inputs, size_t input_count, DLTensor* outputs,
               size_t output_count, int64_t* arena_bytes);

/* Writes the results into the caller's `outputs`. Those that the plan gave an axis of -1 must have NULL for data. */
int gamut_run(GamutSession* session, const DLTensor* inputs, size_t input_count, const DLTensor* outputs,
              size_t output_count);
/* Describes such an output of the last run. The session owns its data, which holds until the next plan or run. */
int gamut_result(const GamutSession* session, size_t output, DLTensor* result);

#ifdef __cplusplus
}
#endif

#endif
