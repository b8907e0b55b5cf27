#include <gamut/support/files.h>
#include <gamut/support/format.h>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>

namespace gamut {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::string Descriptor::path() const { return fmt::format("/proc/self/fd/{}", number_); }

bool Descriptor::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    ssize_t written = ::write(number_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

Descriptor memory_file(std::string_view contents) {
  Descriptor file(memfd_create("gamut", MFD_CLOEXEC));
  if (file.number() < 0 || !file.write(contents)) fail("cannot create a file in memory: {}", std::strerror(errno));
  return file;
}

Mapping::~Mapping() {
  if (data_) munmap(data_, size_);
}

Mapping Mapping::of_file(const std::filesystem::path& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) {
    fail("cannot read {}: {}", path.string(), std::strerror(errno));
  }
  if (!S_ISREG(status.st_mode)) fail("cannot read {}: it is not a regular file", path.string());
  if (status.st_size == 0) return {};
  void* data = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (data == MAP_FAILED) fail("cannot read {}: {}", path.string(), std::strerror(errno));
  return {data, static_cast<size_t>(status.st_size)};
}

Mapping Mapping::reserve(size_t bytes) {
  if (bytes == 0) return {};
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) fail("cannot reserve {} bytes of memory: {}", bytes, std::strerror(errno));
  return {data, bytes};
}

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code ignored;
  if (path_.empty()) fail("the output file needs a name");
  if (exists(path_, ignored) && !is_regular_file(path_, ignored)) {
    fail("cannot write {}: it exists and is not a regular file", path_.string());
  }
  partial_ = fmt::format("{}.{:08x}.partial", path_.string(), std::random_device()());
  // A file with no name leaves nothing behind if the process is killed, but network file systems have none.
  file_ = Descriptor(open(absolute(path_).parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
  if (file_.number() < 0) file_ = Descriptor(open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file_.number() < 0) fail_to_write();
}

OutputFile::~OutputFile() {
  if (!partial_.empty()) unlink(partial_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (!file_.write(bytes)) fail_to_write();
}

void OutputFile::commit() {
  if (linkat(AT_FDCWD, file_.path().c_str(), AT_FDCWD, partial_.c_str(), AT_SYMLINK_FOLLOW) != 0 && errno != EEXIST) {
    fail_to_write();
  }
  // Renaming leaves the old file's pages to any process that has it loaded.
  if (rename(partial_.c_str(), path_.c_str()) != 0) fail_to_write();
  partial_.clear();
}

void OutputFile::fail_to_write() const { fail("cannot write {}: {}", path_.string(), std::strerror(errno)); }

void refuse_to_overwrite(const std::filesystem::path& written, const std::filesystem::path& read) {
  if (written.empty() || read.empty()) return;
  std::error_code ignored;
  if (equivalent(written, read, ignored) || absolute(written).lexically_normal() == absolute(read).lexically_normal()) {
    fail("writing {} would destroy {}; choose another name", written.string(), read.string());
  }
}

}  // namespace gamut
