#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>

#include "usage.h"

namespace gamut::cli {
namespace {

std::vector<const CLI::App*> commands_of(const CLI::App& app) { return app.get_subcommands({}); }

std::vector<std::string> flags_of(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) flags.append_range(option->get_lnames());
  return flags;
}

/// CLI11's TOML, with its keys handed to the command that was given.
class Config : public CLI::ConfigTOML {
 public:
  explicit Config(const CLI::App& app) : app_(app) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& file) const override {
    std::string text(std::istreambuf_iterator<char>(file), {});
    std::istringstream lines{std::string(without_byte_order_mark(text))};
    std::vector<CLI::ConfigItem> own;
    for (CLI::ConfigItem& item : CLI::ConfigTOML::from_config(lines)) {
      if (item.name == "++" || item.name == "--") continue;  // the ends of a section
      check(item);
      for (CLI::App* command : app_.get_subcommands()) {
        if (!is_for(item, *command) || !contains(flags_of(*command), item.name)) continue;
        item.parents = {command->get_name()};
        if (item.name == "dim" || item.name == "value") add_other_ranges(item, *command->get_option("--" + item.name));
        own.push_back(item);
      }
    }
    return own;
  }

 private:
  static bool is_for(const CLI::ConfigItem& item, const CLI::App& command) {
    return item.parents.empty() || item.parents == std::vector{command.get_name()};
  }

  void check(const CLI::ConfigItem& item) const {
    std::vector<std::string> known;
    for (const CLI::App* command : commands_of(app_)) {
      if (is_for(item, *command)) known.append_range(flags_of(*command));
    }
    if (contains(known, item.name)) return;
    throw CLI::ConfigError(
        fmt::format("the config file has '{}', which is no flag.{}", item.fullname(), did_you_mean(item.name, known)));
  }

  /// CLI11 ignores a key whose flag was given, and one range there should not drop all the file's.
  static void add_other_ranges(const CLI::ConfigItem& item, CLI::Option& option) {
    auto name_in = [](const std::string& range) { return range.substr(0, range.rfind('=')); };
    std::vector<std::string> given = map(option.results(), name_in);
    for (const std::string& range : item.inputs) {
      if (!given.empty() && !contains(given, name_in(range))) option.add_result(range);
    }
  }

  const CLI::App& app_;
};

}  // namespace

void add_config(CLI::App& app) {
  app.set_config("--config", "", "Read flags from a TOML file, as in dim = [\"seq=1:512\"]")->type_name("FILE");
  app.config_formatter(std::make_shared<Config>(app));
  app.fallthrough();
}

std::string usage_error(const CLI::App& app, const CLI::Error& error) {
  const CLI::App* command = &app;
  while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
  std::vector<std::string> choices = map(commands_of(*command), [](const CLI::App* one) { return one->get_name(); });
  for (const std::string& word : app.remaining(true)) {
    if (word.starts_with("--") && word != "--") {
      std::vector<std::string> flags = map(flags_of(*command), [](const std::string& flag) { return "--" + flag; });
      flags.emplace_back("--config");
      std::string typed = word.substr(0, word.find('='));
      return fmt::format("there is no flag {}.{}", typed, did_you_mean(typed, flags));
    }
    if (!choices.empty()) return no_such("command", word, choices);
  }
  if (!choices.empty() && error.get_name() == "RequiredError") return "give one of the commands " + join(choices, ", ");
  return error.what();
}

}  // namespace gamut::cli
