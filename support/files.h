#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace gamut {

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int number() const { return number_; }
  /// A path at which this process can open the file again.
  std::string path() const;
  /// Writes all of `bytes`; false on failure, with `errno` set.
  [[nodiscard]] bool write(std::string_view bytes) const;

 private:
  int number_;
};

/// A file with no name, which leaves nothing behind however the process ends.
Descriptor memory_file(std::string_view contents = {});

/// Owns a range of mapped pages.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept : data_(std::exchange(other.data_, {})), size_(std::exchange(other.size_, 0)) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  /// A whole file, read-only.
  static Mapping of_file(const std::filesystem::path& path);
  /// Zeroed pages, which take memory only once they are touched.
  static Mapping reserve(size_t bytes);

  char* data() const { return data_; }
  size_t size() const { return size_; }
  std::string_view bytes() const { return {data_, size_}; }

 private:
  Mapping(void* data, size_t size) : data_(static_cast<char*>(data)), size_(size) {}

  char* data_ = nullptr;
  size_t size_ = 0;
};

/// Fails if the two paths, unless one is empty, name the same file.
void refuse_to_overwrite(const std::filesystem::path& written, const std::filesystem::path& read);

/// A file that appears at its path whole, on `commit`, or not at all.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::string partial_;
  Descriptor file_;
};

}  // namespace gamut
