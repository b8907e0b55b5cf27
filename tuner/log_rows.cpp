#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/internal/schema.h>
#include <gamut/tuner/log_tools.h>

#include <nlohmann/json.hpp>

namespace gamut {
namespace {

using Json = nlohmann::ordered_json;

/// For the id that a row has in the attached log, SQL that gives the id of the same row in the main one.
std::string own_id(const std::string& table, const std::string& key, const std::string& id) {
  return fmt::format("(SELECT id FROM main.{0} WHERE ({1}) = (SELECT {1} FROM other.{0} WHERE id = {2}))", table, key,
                     id);
}

void merge_table(const Database& log, const std::string& table) {
  std::vector<std::string> columns;
  log.run("SELECT name FROM pragma_table_info(?, 'main') WHERE name != 'id'", {table},
          [&](Database::Row row) { columns.push_back(row.text(0)); });
  auto value = [](const std::string& column) {
    std::string theirs = "theirs." + column;
    if (column == "machine") return own_id("machines", "cpu, isa, threads", theirs);
    if (column == "kernel") return own_id("kernels", "structure", theirs);
    return column == "run" ? own_id("runs", "token", theirs) : theirs;
  };
  log.run(fmt::format("INSERT OR IGNORE INTO main.{0} ({1}) SELECT {2} FROM other.{0} AS theirs ORDER BY rowid", table,
                      join(columns), join(columns, ", ", value)));
}

}  // namespace

void export_log(const std::filesystem::path& log, const std::function<void(const std::string&)>& sink) {
  Database database = open_log(log, false);
  for (const char* table : log_tables) {
    // A slow reader of the lines must not keep tuners from writing.
    std::vector<std::string> lines;
    database.run(fmt::format("SELECT * FROM {} ORDER BY rowid", table), {}, [&](Database::Row row) {
      Json line{{"table", table}};
      for (int column = 0; column < row.size(); ++column) {
        Overloaded convert{[](std::monostate) { return Json(); }, [](const auto& value) { return Json(value); }};
        bool is_list = row.name(column) == "samples" && Json::accept(row.text(column));
        line[row.name(column)] = is_list ? Json::parse(row.text(column)) : std::visit(convert, row.value(column));
      }
      lines.push_back(line.dump(-1, ' ', false, Json::error_handler_t::replace));
    });
    std::ranges::for_each(lines, sink);
  }
}

int64_t merge_logs(std::span<const std::filesystem::path> sources, const std::filesystem::path& target) {
  for (const std::filesystem::path& source : sources) open_log(source, false);
  Database log = open_log(target, true);
  auto trials = [&] { return log.integer("SELECT count(*) FROM main.trials"); };
  int64_t added = 0;
  for (const std::filesystem::path& source : sources) {
    if (equivalent(source, target)) continue;
    log.run("ATTACH ? AS other", {absolute(source).string()});
    log.transaction([&] {
      added -= trials();
      for (const char* table : log_tables) merge_table(log, table);
      added += trials();
    });
    log.run("DETACH other");
  }
  return added;
}

}  // namespace gamut
