#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

struct sqlite3;
struct sqlite3_stmt;

namespace gamut {

/// An SQLite connection whose failures are `Error`s that name the file.
class Database {
 public:
  using Value = std::variant<std::monostate, int64_t, double, std::string>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t integer(int column) const;
    double real(int column) const;
    std::string text(int column) const;
    int size() const;
    std::string name(int column) const;
    /// With the type that it is stored as.
    Value value(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  Database(const std::filesystem::path& path, bool writable);

  /// Runs one statement, with `values` bound to its parameters.
  void run(const std::string& sql, const std::vector<Value>& values = {},
           const std::function<void(Row)>& each_row = {}) const;
  /// The first column of the first row, or 0 if there is no row.
  int64_t integer(const std::string& sql, const std::vector<Value>& values = {}) const;
  /// Keeps all that `steps` writes, or none of it.
  void transaction(const std::function<void()>& steps) const;

 private:
  void check(int status) const;

  std::string path_;
  std::shared_ptr<sqlite3> connection_;
};

}  // namespace gamut
