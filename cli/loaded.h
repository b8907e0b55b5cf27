#pragma once

#include <gamut/tuner/arrays.h>

#include "commands.h"

namespace gamut::cli {

/// A compiled model, and the calls that the command line asks of it.
struct Loaded {
  explicit Loaded(const Arguments& given);

  /// Each --at, or the typical shapes, with any swept dim at its ends and the powers of two between.
  std::vector<Bindings> shapes() const;
  /// The inputs of each call: those of --input, or else made-up ones for each of the shapes.
  std::vector<std::vector<Array>> calls() const;

  const Arguments& arguments;
  std::shared_ptr<const Model> model;
  Session session;
  Function signature;
};

}  // namespace gamut::cli
