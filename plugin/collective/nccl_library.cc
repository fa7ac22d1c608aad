#include "collective/nccl_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "runtime/error.h"

namespace shardwood {
namespace {

Nccl Bind(void* library) {
  auto const bind = [&]<typename Function>(Function& function, char const* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr)
      Fail("The installed NCCL lacks ", name, ". Install NCCL 2.14 or later.");
  };
  Nccl nccl{};
  bind(nccl.get_unique_id, "ncclGetUniqueId");
  bind(nccl.init_rank, "ncclCommInitRankConfig");
  bind(nccl.get_async_error, "ncclCommGetAsyncError");
  bind(nccl.abort, "ncclCommAbort");
  bind(nccl.all_reduce, "ncclAllReduce");
  bind(nccl.reduce_scatter, "ncclReduceScatter");
  bind(nccl.group_start, "ncclGroupStart");
  nccl.group_simulate_end =
      reinterpret_cast<decltype(nccl.group_simulate_end)>(dlsym(library, "ncclGroupSimulateEnd"));
  bind(nccl.get_error_string, "ncclGetErrorString");
  bind(nccl.get_last_error, "ncclGetLastError");
  return nccl;
}

Nccl Load(std::string const& path) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) Fail("Shardwood cannot load NCCL: ", dlerror());
  return Bind(library);
}

}  // namespace

void Nccl::Check(Result result, char const* call) const {
  if (result == kSuccess || result == kInProgress) return;
  throw NcclError{std::string{"NCCL failed in "} + call + ": " + get_error_string(result) + ". " +
                  get_last_error(nullptr)};
}

Nccl const* Nccl::Installed() {
  if (stand_in != nullptr) return stand_in;
  static auto const installed = []() -> std::optional<Nccl> {
    if (auto const* path = std::getenv("SHARDWOOD_NCCL_LIBRARY")) return Load(path);
    void* const library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    return library != nullptr ? std::optional{Bind(library)} : std::nullopt;
  }();
  return installed ? &*installed : nullptr;
}

Nccl const& Nccl::PrivateCopy(int ordinal) {
  static auto* const copies = new std::map<int, Nccl>;  // Guarded by `DeviceGroup::CollectiveLock`.
  if (copies->contains(ordinal)) return copies->at(ordinal);

  Dl_info origin{};
  dladdr(reinterpret_cast<void*>(Installed()->abort), &origin);
  auto const name = "shardwood-" + std::to_string(getpid()) + "-" + std::to_string(ordinal);
  auto const path = std::filesystem::temp_directory_path() / (name + "-libnccl.so");
  std::filesystem::copy_file(origin.dli_fname, path);
  auto const nccl = Load(path);
  std::filesystem::remove(path);

  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_HOSTID", name.c_str(), 1);
  UniqueId id{};
  Comm alone = nullptr;
  Config config{.blocking = 1};
  nccl.Check(nccl.get_unique_id(&id), "ncclGetUniqueId");
  nccl.Check(nccl.init_rank(&alone, 1, id, 0, &config), "ncclCommInitRankConfig");
  nccl.abort(alone);
  unsetenv("NCCL_HOSTID");
  return copies->emplace(ordinal, nccl).first->second;
}

}  // namespace shardwood
