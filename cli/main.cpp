#include <gamut/support/format.h>

#include <CLI/CLI.hpp>

#include "commands.h"
#include "table.h"
#include "usage.h"

namespace gamut::cli {
namespace {

enum ExitStatus : uint8_t { success, bad_input, wrong_usage, gamut_bug };

struct Command {
  std::string name, help, example;
  void (*action)(const Arguments&) = nullptr;
};

CLI::App* add_command(CLI::App& parent, const Command& command, Arguments& arguments) {
  CLI::App* added = parent.add_subcommand(command.name, command.help)->footer("Example:\n  gamut " + command.example);
  return command.action ? added->final_callback([&arguments, action = command.action] { action(arguments); }) : added;
}

/// A flag that may be repeated, with one value each time.
CLI::Option* add_repeated(CLI::App& command, const std::string& name, std::vector<std::string>& values,
                          const std::string& form, const std::string& help) {
  return command.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

void add_duration(CLI::App& command, const std::string& name, auto& duration, const std::string& help) {
  const std::map<std::string, double> units{{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
  command.add_option_function<double>(
             name, [&](double seconds) { duration = Seconds(seconds); }, help)
      ->transform(CLI::AsNumberWithUnit(units).description(""))
      ->type_name("TIME");
}

/// As in trtexec, the shape flags after each --profile belong to it.
void add_profiles(CLI::App& command, std::vector<Profile>& profiles) {
  command
      .add_option_function<int>(
          "--profile", [&](int) { profiles.emplace_back(); }, "Start another of trtexec's profiles")
      ->trigger_on_parse()
      ->group("Ranges");
  for (auto [name, field] :
       {std::pair("min", &Profile::min), std::pair("opt", &Profile::opt), std::pair("max", &Profile::max)}) {
    auto add = [&profiles, field = field](const std::string& shapes) {
      if (profiles.empty()) profiles.emplace_back();
      std::string& all = profiles.back().*field;
      all += (all.empty() ? "" : ",") + shapes;
    };
    command
        .add_option_function<std::string>(fmt::format("--{}Shapes", name), add,
                                          fmt::format("The {} shapes, as trtexec spells them", name))
        ->type_name("INPUT:1x128,...")
        ->trigger_on_parse()
        ->group("Ranges");
  }
}

void add_model(CLI::App& command, Arguments& arguments) {
  Options& options = arguments.options;
  Ranges& ranges = options.ranges;
  command.add_option("MODEL", arguments.model, "An ONNX file, or text IR (.gir)")->required();
  for (CLI::Option* option :
       {add_repeated(command, "--dim", ranges.dims, "NAME=MIN:OPT:MAX",
                     "A dim's range. NAME may be INPUT[AXIS] or @DENOTATION"),
        add_repeated(command, "--value", ranges.values, "INPUT=MIN:OPT:MAX",
                     "The range of an integer input that sets a shape"),
        add_repeated(command, "--require", ranges.requirements, "CONDITION", "A relation, such as 'batch*seq <= 4096'"),
        add_repeated(command, "--at", ranges.at, "NAME=SIZE,...",
                     "A typical shape, with weight=N for its share of the traffic"),
        command.add_flag_callback(
            "--no-shape-inputs", [&] { ranges.shape_inputs = false; }, "Refuse shapes that depend on tensor values")}) {
    option->group("Ranges");
  }
  add_profiles(command, ranges.profiles);
  for (CLI::Option* option :
       {command.add_option("--threads", options.threads, "Threads to tune for (default: every usable core)"),
        command.add_option("--target", options.target, "host, avx2 or avx512 (default: host)"),
        command.add_option("--precision", options.precision, "f32: compute in the model's own types"),
        command.add_flag("--classic", options.classic, "Use textbook algorithms only"),
        add_repeated(command, "--state", options.state, "INPUTS=OUTPUTS",
                     "Keep these tensors in the session, as in 'past.*=present.*'"),
        command
            .add_option("--ignore-padding", options.ignore_padding,
                        "Compute only the positions at which this input is not 0")
            ->type_name("MASK")}) {
    option->group("Build");
  }
}

void add_compiled_model(CLI::App& command, Arguments& arguments) {
  command.add_option("MODEL", arguments.model, "A .gamut file")->required();
  command.add_option("--function", arguments.function, "Which of its functions (default: the first)");
  command.add_option("--threads", arguments.options.threads, "Threads to run on (default: every usable core)");
  add_repeated(command, "--at", arguments.shapes, "NAME=SIZE,...",
               "Make up inputs of this shape; other dims take their opt");
  add_repeated(command, "--input", arguments.inputs, "NAME=FILE", "One input's data, as .npy or an ONNX .pb tensor")
      ->excludes("--at");
}

void add_log_commands(CLI::App& app, Arguments& arguments) {
  CLI::App* log = add_command(app, {"log", "Read, export, merge or draw tuning logs", "log show tuning.db"}, arguments)
                      ->require_subcommand(1);
  auto add = [&](const Command& command) { return add_command(*log, command, arguments); };
  CLI::App* show =
      add({"show", "List each model's kernels, with their gains and choices", "log show tuning.db", log_show_command});
  CLI::App* rows =
      add({"export", "Print every row as JSON Lines", "log export tuning.db > rows.jsonl", log_export_command});
  CLI::App* merge =
      add({"merge", "Add the rows of logs to another", "log merge a.db b.db -o tuning.db", log_merge_command});
  CLI::App* report =
      add({"report", "Draw a log as one HTML page", "log report tuning.db -o report.html", log_report_command});
  for (CLI::App* command : {show, rows, report}) {
    command->add_option("LOG", arguments.options.log, "A tuning log")->required();
  }
  show->add_flag("--json", arguments.json, "Print JSON");
  merge->add_option("LOG", arguments.logs, "The logs to read")->required();
  merge->add_option("-o,--output", arguments.options.output, "The log to add to, which may be new or one of those")
      ->required();
  report->add_option("-o,--output", arguments.options.output,
                     "The page to write (default: LOG with the extension .html)");
}

void add_commands(CLI::App& app, Arguments& arguments) {
  Options& options = arguments.options;
  auto add = [&](void (*add_subject)(CLI::App&, Arguments&), const Command& about) {
    CLI::App* command = add_command(app, about, arguments);
    command->footer("--config FILE reads any of these flags from a TOML file.\n\n" + command->get_footer());
    add_subject(*command, arguments);
    return command;
  };
  CLI::App* inspect = add(add_model, {"inspect", "Show a model's inputs, ranges, conditions, memory and kernels",
                                      "inspect model.onnx", inspect_command});
  CLI::App* tune =
      add(add_model,
          {"tune", "Measure schedules across the ranges, and add them to a log",
           "tune model.onnx --dim batch=1:1:32 --dim seq=1:128:512 --log tuning.db -o model.gamut", tune_command});
  CLI::App* compile =
      add(add_model, {"compile", "Write a .gamut file, with a log's choices or the defaults",
                      "compile model.onnx --dim batch=1:1:32 --dim seq=1:128:512 --log tuning.db -o model.gamut",
                      compile_command});
  CLI::App* run =
      add(add_compiled_model, {"run", "Call a compiled model once",
                               "run model.gamut --input ids=ids.npy --input mask=mask.pb -o results", run_command});
  CLI::App* bench = add(add_compiled_model, {"bench", "Time a compiled model",
                                             "bench model.gamut --sweep seq --plot latency.svg", bench_command});
  CLI::App* check = add(add_model, {"check", "Compare compiled code with the reference evaluator across the range",
                                    "check model.onnx --dim batch=1:4 --dim seq=1:64", check_command});
  CLI::App* opt = add(add_model, {"opt", "Print a model's IR after some passes",
                                  "opt model.onnx --passes fold-constants,attention --no-data", opt_command});
  add_log_commands(app, arguments);
  add_command(app,
              {"operators", "List the ONNX operators that gamut reads", "operators | grep Conv", operators_command},
              arguments);

  for (CLI::App* command : {inspect, tune, compile, bench}) command->add_flag("--json", arguments.json, "Print JSON");
  for (CLI::App* command : {inspect, tune, compile, check}) {
    command->add_option("--log", options.log, "The tuning log, an SQLite file")->required(command == tune);
  }
  for (CLI::App* command : {tune, compile}) {
    command->add_option("-o,--output", options.output, "The .gamut file to write")->required(command == compile);
  }
  for (CLI::App* command : {tune, check}) {
    command->add_option("--seed", options.seed, "For the random choices and data");
  }

  add_duration(*tune, "--budget", options.budget, "Wall time for the whole command, such as 90s or 5m (default: 60s)");
  tune->add_option_function<int64_t>(
      "--trials", [&](int64_t count) { options.trials = count; }, "The most schedules to try");

  tune->add_flag("--progress", arguments.progress_bar, "Draw the progress bar even if stderr is not a terminal");
  run->add_option("-o,--output", options.output, "A folder for the outputs, as NAME.npy");

  bench->add_option("--sweep", arguments.sweep, "Time this dim across its range")
      ->type_name("NAME")
      ->excludes("--input");
  bench->add_option("--plot", arguments.plot, "Draw the sweep")->type_name("FILE.svg")->needs("--sweep");
  bench->add_flag("--kernels", arguments.kernels, "Show each kernel's time too");
  bench->add_option("--callers", arguments.callers, "Time a stream of mixed shapes, sent by this many threads at once")
      ->check(CLI::Range(1, 1024))
      ->excludes("--kernels")
      ->excludes("--plot");
  add_duration(*bench, "--time", arguments.time,
               "How long to time each shape (default: 0.5s), or a stream (default: 5s)");

  auto choose_passes = [&](std::vector<std::string> names) {
    std::erase_if(names, [](const std::string& name) { return name.empty() || name == "none"; });
    arguments.passes = names;
  };
  opt->add_option_function<std::vector<std::string>>("--passes", choose_passes,
                                                     "The passes to run, or none (default: all)")
      ->delimiter(',')
      ->allow_extra_args(false);
  opt->add_flag("--no-data", arguments.without_data, "Leave out the contents of large constants");
}

int report(ExitStatus status, const char* label, const char* message) {
  print_problem(label, message);
  return status;
}

int run_command_line(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("A tensor compiler and autotuner for models whose shapes change from call to call.", "gamut");
  app.set_version_flag("--version", "gamut " GAMUT_VERSION);
  app.require_subcommand(1);
  app.footer("Start with `gamut inspect model.onnx`. `gamut COMMAND --help` has each command's flags and an example.");
  add_config(app);
  add_commands(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    return report(wrong_usage, "error", (usage_error(app, error) + "\nRun with --help for the usage.").c_str());
  }
  return std::fflush(stdout) == 0 ? success : report(bad_input, "error", "cannot write the results");
}

}  // namespace
}  // namespace gamut::cli

int main(int argc, char** argv) {
  using namespace gamut::cli;
  try {
    return run_command_line(argc, argv);
  } catch (const gamut::Error& error) {
    return report(bad_input, "error", error.what());
  } catch (const std::system_error& error) {
    return report(bad_input, "error", error.what());
  } catch (const std::bad_alloc&) {
    return report(bad_input, "error", "out of memory");
  } catch (const std::exception& error) {
    return report(gamut_bug, "a bug in gamut; please report it", error.what());
  }
}
