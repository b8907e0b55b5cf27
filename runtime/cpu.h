#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace gamut {

/// Whether this CPU and its operating system can run code for the instruction set.
bool cpu_supports(std::string_view isa);
/// The best instruction set that it can run.
std::string host_isa();
/// Whether it adds floats in pipes of their own, beside those that multiply and add.
bool cpu_has_spare_adders();
/// The maker's name for it, with its family and model.
std::string cpu_name();
/// How many cores this process may use, by its affinity and its quota.
int available_cores();
/// How many cores' worth of time its control groups allow it, rounded up, going by the files under `root`.
int cores_in_quota(const std::filesystem::path& root);
/// `requested`, or every available core for 0. Fails if it is out of range.
int thread_count(int requested);

}  // namespace gamut
