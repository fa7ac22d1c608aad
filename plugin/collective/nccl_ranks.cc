#include "collective/nccl_ranks.h"

#include <chrono>
#include <thread>

#include "runtime/device_thread.h"
#include "runtime/test_switches.h"

namespace shardwood {
namespace {

/// A call that has not returned by then is taken to wait for a peer that is gone.
constexpr std::chrono::seconds kWaitForCall{1};
/// An abort frees memory, which may wait for other work on the GPU.
constexpr std::chrono::seconds kWaitForAbort{60};

Nccl const* LibraryFor(Stream& stream) {
  StreamScope const scope{stream};
  bool const shares_a_gpu = stream.IsGpu() && GetSwitch(Switch::kLogicalGpus) > 0;
  return shares_a_gpu ? &Nccl::PrivateCopy(stream.Ordinal()) : Nccl::Installed();
}

/// A non-blocking communicator is polled until the call that returned `result` has ended.
void Finish(NcclRanks::Rank const& own, char const* name, Nccl::Result result) {
  while (result == Nccl::kInProgress && !own.is_aborted) {
    std::this_thread::sleep_for(std::chrono::microseconds{100});
    own.nccl->Check(own.nccl->get_async_error(own.comm, &result), name);
  }
  own.nccl->Check(result, name);
}

}  // namespace

NcclRanks::NcclRanks(DeviceGroup const& group) : last_calls_(group.Size()) {
  for (int index = 0; index < group.Size(); ++index) {
    auto& rank = *ranks_.emplace_back(std::make_shared<Rank>());
    rank.index = index;
    rank.stream = &group.At(index);
    rank.nccl = LibraryFor(group.At(index));
  }
}

void NcclRanks::CallOnEach(DeviceGroup const& group, char const* name, Call const& call) {
  std::unique_lock lock{mutex_};
  if (abort_reason_) std::rethrow_exception(abort_reason_);
  for (auto const& own : ranks_) {
    auto* const stream = &group.At(own->index);
    last_calls_[own->index] = PostTo(stream->GetDevice(), [own, stream, name, call] {
      StreamScope const scope{*stream};
      Finish(*own, name, call(*own, *stream));
    });
  }
  auto pending = last_calls_;
  lock.unlock();
  // One rank's error must not wait for the others, whose calls may be waiting for that rank.
  AwaitOrTimeOut(group.At(0), [&] {
    std::erase_if(pending, [](auto const& result) {
      if (result.wait_for(std::chrono::seconds{0}) != std::future_status::ready) return false;
      result.get();
      return true;
    });
    if (!pending.empty()) std::this_thread::yield();
    return pending.empty();
  });
}

void NcclRanks::CheckAsyncErrors() const {
  std::scoped_lock const lock{mutex_};
  if (abort_reason_) std::rethrow_exception(abort_reason_);
  for (auto const& own : ranks_) {
    auto result = Nccl::kSuccess;
    own->nccl->Check(own->nccl->get_async_error(own->comm, &result), "ncclCommGetAsyncError");
    own->nccl->Check(result, "a collective");
  }
}

void NcclRanks::Abort(std::exception_ptr const& reason) {
  {
    std::scoped_lock const lock{mutex_};
    if (abort_reason_) return;
    abort_reason_ = reason;  // From here on, `last_calls_` does not change.
  }
  std::vector<std::future<void>> aborts;
  for (auto const& own : ranks_) {
    own->is_aborted = true;
    aborts.push_back(PostTo(own->stream->GetDevice(), [own, call = last_calls_[own->index]] {
      if (call.valid()) call.wait();
      StreamScope const scope{*own->stream};
      if (own->comm != nullptr) own->nccl->abort(own->comm);
    }));
  }
  auto const start = std::chrono::steady_clock::now();
  for (auto const& own : ranks_) {
    auto const& call = last_calls_[own->index];
    if (call.valid() && call.wait_until(start + kWaitForCall) != std::future_status::ready)
      continue;
    aborts[own->index].wait_until(start + kWaitForAbort);
  }
}

}  // namespace shardwood
