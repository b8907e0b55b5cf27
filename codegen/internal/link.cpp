#include <gamut/codegen/internal/link.h>
#include <gamut/support/files.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <lld/Common/Driver.h>
#include <sys/resource.h>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

namespace gamut {

std::string link_library(std::span<const std::string_view> objects) {
  // Each object is an open file.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  std::vector<Descriptor> inputs = map(objects, memory_file);
  // LLD replaces an output file by renaming, which a file in memory does not allow, so it writes to standard output.
  Descriptor output = memory_file();
  dup2(output.number(), STDOUT_FILENO);
  std::vector<std::string> arguments{"ld.lld", "-shared", "-Bsymbolic", "--threads=1", "-z", "noexecstack", "-o", "-"};
  arguments.append_range(map(inputs, &Descriptor::path));

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  if (lld::lldMain(map(arguments, &std::string::c_str), stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    bug("linking failed: {}", messages);
  }
  return std::string(Mapping::of_file(output.path()).bytes());
}

}  // namespace gamut
