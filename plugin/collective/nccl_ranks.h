// One NCCL communicator for each device of a group, and the calls on them.
//
// A blocking call waits for ever if a peer is gone, and NCCL forbids aborting a communicator while
// a thread is inside a call on it. So each call runs on a thread of its own, which the caller can
// abandon. Should that call ever return, its communicator is aborted then.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <vector>

#include "collective/device_group.h"
#include "collective/nccl_library.h"

namespace shardwood {

class NcclRanks {
 public:
  /// What a call may use. It lives as long as any call does, abandoned or not.
  struct Rank {
    int index = 0;             ///< In the group.
    Stream* stream = nullptr;  ///< Any on its device.
    Nccl const* nccl = nullptr;
    Nccl::Comm comm = nullptr;
    Buffer<std::int64_t> trial;  ///< For the first sum.
    std::atomic<bool> is_aborted{false};
  };
  /// Returns what NCCL has returned. It may outlive its caller, so it must capture by value.
  using Call = std::function<Nccl::Result(Rank&, Stream&)>;

  /// The communicators are still to be made, by a call.
  explicit NcclRanks(DeviceGroup const& group);

  [[nodiscard]] Rank& At(int rank) const { return *ranks_[rank]; }

  /// Makes the call for all ranks at once, each with its stream current, and waits until the
  /// context's timeout. If this throws, only `Abort` may follow.
  void CallOnEach(DeviceGroup const& group, char const* name, Call const& call);

  // Any thread may call these two.

  /// Throws if a collective that was queued earlier has failed, or has been aborted.
  void CheckAsyncErrors() const;
  /// Ends the collectives that are queued. Later calls and checks throw `reason`.
  void Abort(std::exception_ptr const& reason);

 private:
  std::vector<std::shared_ptr<Rank>> ranks_;
  mutable std::mutex mutex_;
  std::vector<std::shared_future<void>> last_calls_;
  std::exception_ptr abort_reason_;
};

}  // namespace shardwood
