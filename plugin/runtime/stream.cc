#include "runtime/stream.h"

#include <chrono>
#include <thread>

#include "runtime/error.h"
#include "runtime/execution_context.h"
#include "runtime/peer_copy.h"
#include "runtime/stats.h"
#include "runtime/test_switches.h"

namespace shardwood {
namespace {

thread_local Stream* current_stream = nullptr;

}  // namespace

void Stream::CheckCurrent(char const* what) const {
  if (current_stream == this) return;
  std::string current = "no device";
  if (current_stream != nullptr) {
    current =
        &current_stream->device_ == &device_ ? "another of its streams" : current_stream->Name();
  }
  Fail("Shardwood used ", what, " of ", Name(), " while ", current,
       " was current. This is a bug in Shardwood.");
}

void Stream::BeginCpuLaunch() const {
  CheckCurrent("a launch");
  FaultPoint("launch");
}

void* Stream::Allocate(std::size_t bytes, Contents contents) {
  if (bytes == 0) return nullptr;
  auto& held = *device_.held_;
  bool in_gpu = IsGpu() && !(IsSpill() && contents == Contents::kRows);
  if (in_gpu) {
    auto const budget = context_.Settings().gpu_bytes;
    if (held.fetch_add(bytes) + bytes > budget && budget > 0) {
      held -= bytes;
      in_gpu = false;
    }
  }
  void* memory = nullptr;
  try {
    if (!CountDown(Switch::kFailAfter)) memory = TryAllocate(bytes, !in_gpu);
    if (memory == nullptr) {
      std::string const limit = context_.Settings().gpu_bytes > 0 ? "lower" : "set";
      Fail("Out of memory on ", in_gpu || !IsGpu() ? "" : "the host, for ", Name(),
           ": Shardwood needed another ", bytes, " bytes, and holds ", GetStat(Stat::kBytesHeld),
           " on all devices. ",
           in_gpu ? "Use more GPUs (see n_gpus), " + limit +
                        " max_gpu_memory to stream from the host, free"
                  : "Free",
           " the DMatrix objects that you no longer need, or lower max_bin.");
    }
  } catch (Error const&) {
    if (in_gpu) held -= bytes;
    throw;
  }
  auto const amount = static_cast<std::int64_t>(bytes);
  RaiseStat(Stat::kPeakBytesHeld, AddStat(Stat::kBytesHeld, amount));
  if (in_gpu) RaiseStat(Stat::kPeakGpuBytesHeld, AddStat(Stat::kGpuBytesHeld, amount));
  return memory;
}

void Stream::Free(void* memory, std::size_t bytes) noexcept {
  if (memory == nullptr) return;
  AddStat(Stat::kBytesHeld, -static_cast<std::int64_t>(bytes));
  if (!Release(memory)) return;
  *device_.held_ -= bytes;
  AddStat(Stat::kGpuBytesHeld, -static_cast<std::int64_t>(bytes));
}

void Stream::CopyFrom(Stream& source, void* to, void const* from, std::size_t bytes) {
  if (bytes == 0) return;
  if (source.Ordinal() == Ordinal()) {
    CopyWithin(to, from, bytes);
  } else {
    PeerCopy{*this, source}.Copy(to, from, bytes);
  }
}

StreamScope::StreamScope(Stream& stream) : stream_{stream}, outer_{current_stream} {
  if (outer_ != &stream_) outer_cuda_context_ = stream_.Enter();
  current_stream = &stream_;
}

StreamScope::~StreamScope() {
  if (outer_ != &stream_) stream_.Leave(outer_cuda_context_);
  current_stream = outer_;
}

void CopyBetween(Stream& target, void* to, Stream& source, void const* from, std::size_t bytes) {
  if (target.IsGpu() == source.IsGpu()) {
    target.CopyFrom(source, to, from, bytes);
  } else if (target.IsGpu()) {
    target.Upload(to, from, bytes);
  } else {
    source.Download(to, from, bytes);
  }
}

void AwaitOrTimeOut(Stream const& stream, std::function<bool()> const& done) {
  using Seconds = std::chrono::duration<double>;
  constexpr Seconds kSpin{0.05};
  constexpr Seconds kPause{1.5e-6};
  auto const timeout = stream.GetContext().Settings().timeout_seconds;
  auto const start = std::chrono::steady_clock::now();
  while (!done()) {
    Seconds const waited = std::chrono::steady_clock::now() - start;
    if (waited.count() > timeout) {
      Fail("Shardwood timed out after ", timeout, " s of waiting for ", stream.Name(),
           ". If the job is only slow, raise shard_timeout.");
    }
    if (waited < kSpin) {
      // Polling takes a lock in CUDA, which other threads need for their launches.
      for (auto const until = start + waited + kPause; std::chrono::steady_clock::now() < until;) {
      }
      continue;
    }
    stream.GetContext().RunWaitChecks();
    std::this_thread::sleep_for(std::chrono::microseconds{200});
  }
}

}  // namespace shardwood
