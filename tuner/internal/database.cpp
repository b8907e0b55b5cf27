#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/internal/database.h>

#include <sqlite3.h>

namespace gamut {

int64_t Database::Row::integer(int column) const { return sqlite3_column_int64(statement_, column); }
double Database::Row::real(int column) const { return sqlite3_column_double(statement_, column); }

std::string Database::Row::text(int column) const {
  const unsigned char* characters = sqlite3_column_text(statement_, column);
  return characters ? reinterpret_cast<const char*>(characters) : "";
}

int Database::Row::size() const { return sqlite3_column_count(statement_); }
std::string Database::Row::name(int column) const { return sqlite3_column_name(statement_, column); }

Database::Value Database::Row::value(int column) const {
  switch (sqlite3_column_type(statement_, column)) {
    case SQLITE_NULL: return {};
    case SQLITE_INTEGER: return integer(column);
    case SQLITE_FLOAT: return real(column);
    default: return text(column);
  }
}

Database::Database(const std::filesystem::path& path, bool writable) : path_(path.string()) {
  sqlite3* connection = nullptr;
  // An absolute path cannot be mistaken for ":memory:" or a URI. Even a reader must be able to roll back after a kill.
  int status = sqlite3_open_v2(absolute(path).c_str(), &connection,
                               SQLITE_OPEN_READWRITE | (writable ? SQLITE_OPEN_CREATE : 0), nullptr);
  connection_ = {connection, sqlite3_close};
  check(status);
  constexpr int milliseconds = 20'000;
  sqlite3_busy_timeout(connection, milliseconds);
}

void Database::run(const std::string& sql, const std::vector<Value>& values,
                   const std::function<void(Row)>& each_row) const {
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr));
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> finalizer(statement, sqlite3_finalize);
  int place = 0;
  Overloaded bind{
      [&](std::monostate) { return sqlite3_bind_null(statement, ++place); },
      [&](int64_t value) { return sqlite3_bind_int64(statement, ++place, value); },
      [&](double value) { return sqlite3_bind_double(statement, ++place, value); },
      [&](const std::string& value) { return sqlite3_bind_text(statement, ++place, value.c_str(), -1, nullptr); }};
  for (const Value& value : values) check(std::visit(bind, value));
  int status = 0;
  while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
    if (each_row) each_row(Row(statement));
  }
  check(status);
}

int64_t Database::integer(const std::string& sql, const std::vector<Value>& values) const {
  int64_t result = 0;
  run(sql, values, [&](Row row) { result = row.integer(0); });
  return result;
}

void Database::transaction(const std::function<void()>& steps) const {
  run("BEGIN IMMEDIATE");
  try {
    steps();
    run("COMMIT");
  } catch (...) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Database::check(int status) const {
  if (status != SQLITE_OK && status != SQLITE_DONE) {
    fail("cannot use the log {}: {}", path_, sqlite3_errmsg(connection_.get()));
  }
}

}  // namespace gamut
