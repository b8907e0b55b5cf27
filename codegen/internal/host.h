#pragma once

#include <gamut/ir/facts.h>

#include <string>
#include <variant>
#include <vector>

/// The code around the kernels, as a small program. Its integers are dims over the names that it defines.
namespace gamut::host {

struct Statement;
using Block = std::vector<Statement>;

/// A number of bytes past one of the function's pointers.
struct Address {
  size_t pointer = 0;
  Dim offset{};
};

/// Defines a name, or gives it a new value.
struct Let {
  std::string name;
  Dim value;
};

struct If {
  Condition condition;
  Block then;
  Block otherwise;
};

struct While {
  Condition condition;
  Block body;
};

/// Returns `status` unless the condition holds.
struct Check {
  Condition condition;
  int32_t status;
};

/// Returns `status` unless the bool at `address` is true.
struct CheckFlag {
  Address address;
  int32_t status;
};

/// Sets a name to an int64 from memory.
struct Load {
  std::string name;
  Address address;
};

/// Calls the `abi::Request` at this offset in `abi::Services`, and returns `status` if that fails.
struct Request {
  size_t service;
  std::vector<Address> pointers;
  Shape sizes;
  int32_t status;
};

/// Writes an int64.
struct Store {
  Address address;
  Dim value;
};

/// Has the runtime call a host function: once as the kernel call `number`, or in parallel for `number` tasks.
struct Invoke {
  bool parallel;
  std::string function;
  std::vector<Address> pointers;
  Shape sizes;
  Dim number;
};

/// After a parallel `Invoke`: 1 if a watched stage was not finite, and otherwise 0.
inline Dim spoiled() { return Dim::symbol("spoiled"); }

/// Calls a compiled nest, whose output is the last pointer.
struct CallNest {
  std::string symbol;
  std::vector<Address> pointers;
  Shape parameters;
};

struct Statement : std::variant<Let, If, While, Check, CheckFlag, Load, Request, Store, Invoke, CallNest> {
  using variant::variant;
};

/// An `abi::HostFunction`. Its task is named "task".
struct Function {
  std::string name;
  std::vector<std::string> sizes;
  Block body{};
  bool exported = false;
  /// If not 0, the status that it returns when arithmetic overflows.
  int32_t overflow_status = 0;
};

/// An object file with these functions, and those through which nests reach the runtime.
std::string compile(const std::vector<Function>& functions);

}  // namespace gamut::host
