#pragma once

#include <CLI/CLI.hpp>

namespace gamut::cli {

/// Adds --config, whose file may hold the flags of several commands. Each takes those that it has.
void add_config(CLI::App& app);

/// What is wrong with the command line, with a suggestion for a mistyped command or flag.
std::string usage_error(const CLI::App& app, const CLI::Error& error);

}  // namespace gamut::cli
