// NCCL, loaded on first need, so that neither the build nor the import depends on it.
#pragma once

#include <array>
#include <cstddef>

#include "runtime/error.h"

struct CUstream_st;

namespace shardwood {

/// An error that NCCL itself has reported.
class NcclError : public Error {
 public:
  using Error::Error;
};

/// The part of NCCL's C interface that we use. It has been stable since NCCL 2.14.
struct Nccl {
  using Result = int;
  using Comm = void*;
  struct UniqueId {
    std::array<char, 128> bytes;
  };
  /// As in 2.14. NCCL reads the size and the version, and fills in what was added since.
  struct Config {
    std::size_t size = sizeof(Config);
    unsigned magic = 0xcafebeef;
    unsigned version = 21400;
    int blocking = 0;
  };
  /// As in 2.22.
  struct Simulation {
    std::size_t size = sizeof(Simulation);
    unsigned magic = 0x74685283;
    unsigned version = 22200;
    float estimated_time = -1;
  };
  static constexpr Result kSuccess = 0;
  static constexpr Result kInProgress = 7;
  static constexpr int kInt64 = 4;
  static constexpr int kSum = 0;
  static constexpr int kMax = 2;

  Result (*get_unique_id)(UniqueId*);
  Result (*init_rank)(Comm*, int n_ranks, UniqueId, int rank, Config*);
  Result (*get_async_error)(Comm, Result*);
  Result (*abort)(Comm);
  Result (*all_reduce)(void const*, void*, std::size_t, int type, int op, Comm, CUstream_st*);
  Result (*reduce_scatter)(void const*, void*, std::size_t, int type, int op, Comm, CUstream_st*);
  Result (*group_start)();
  /// Null before 2.22. Those releases make all their connections at the start.
  Result (*group_simulate_end)(Simulation*);
  char const* (*get_error_string)(Result);
  char const* (*get_last_error)(Comm);

  /// Throws `NcclError` for anything but success or work in progress.
  void Check(Result result, char const* call) const;

  /// Null if NCCL is not installed. SHARDWOOD_NCCL_LIBRARY may name its file.
  static Nccl const* Installed();
  /// While the engine's tests set this, it is what is installed, and the CPU can use it.
  static inline Nccl const* stand_in = nullptr;
  /// For a logical GPU, whose stream must be current. NCCL refuses two ranks on one GPU unless it
  /// takes them for different machines, and it reads the machine's name once for each loaded copy.
  static Nccl const& PrivateCopy(int ordinal);
};

}  // namespace shardwood
