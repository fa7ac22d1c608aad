#include "runtime/peer_copy.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <numeric>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/stats.h"
#include "runtime/test_switches.h"
#include "runtime/warnings.h"

namespace shardwood {
namespace {

/// What is known about the direct copies from one device to another.
struct Verdict {
  std::mutex mutex;
  bool is_known = false;
  bool is_trusted = false;
};

Verdict& VerdictOn(Stream const& target, Stream const& source) {
  static std::mutex mutex;
  static auto* const verdicts = new std::map<std::tuple<bool, int, int, bool>, Verdict>;
  std::scoped_lock const lock{mutex};
  // Links that a test has broken get verdicts of their own, so that later tests find them whole.
  bool const is_broken = GetSwitch(Switch::kBrokenLinks) > 0;
  return (*verdicts)[{target.IsGpu(), target.Ordinal(), source.Ordinal(), is_broken}];
}

}  // namespace

void PeerCopy::Copy(void* to, void const* from, std::size_t bytes) {
  if (IsTrusted()) {
    CopyDirectly(to, from, bytes);
  } else {
    CopyThroughHost(to, from, bytes);
  }
}

bool PeerCopy::IsTrusted() {
  auto& verdict = VerdictOn(target_, source_);
  std::scoped_lock const lock{verdict.mutex};
  if (verdict.is_known) return verdict.is_trusted;
  verdict.is_trusted = PatternArrives();
  verdict.is_known = true;
  if (!verdict.is_trusted) {
    QueueWarning("A test copy from " + source_.Name() + " to " + target_.Name() +
                 " delivered wrong bytes, so Shardwood copies between them through host memory, "
                 "and without NCCL. That is slower, and the results are the same. The usual cause "
                 "is the machine's IOMMU or PCI ACS setting.");
  }
  return verdict.is_trusted;
}

bool PeerCopy::IsMapped() {
  if (target_.Ordinal() == source_.Ordinal()) return true;
  return GetSwitch(Switch::kNoPeerAccess) == 0 && target_.MapPeer(source_) && IsTrusted();
}

bool PeerCopy::PatternArrives() {
  constexpr std::size_t kWords = 1 << 13;
  std::vector<std::uint64_t> pattern(kWords);
  std::iota(pattern.begin(), pattern.end(), std::uint64_t{0x0123'4567'89AB'CDEF});
  Buffer<std::uint64_t> const sent{source_, std::span<std::uint64_t const>{pattern}};
  auto const received = Buffer<std::uint64_t>::Zeros(target_, kWords);
  target_.WaitFor(source_);
  CopyDirectly(received.Address(), sent.Address(), kWords * sizeof(std::uint64_t));
  source_.WaitFor(target_);  // Otherwise an error below could free `sent` during the copy.
  return received.ToHost() == pattern;
}

void PeerCopy::CopyDirectly(void* to, void const* from, std::size_t bytes) {
  if (GetSwitch(Switch::kBrokenLinks) == 0) target_.CopyFromPeer(source_, to, from, bytes);
}

void PeerCopy::CopyThroughHost(void* to, void const* from, std::size_t bytes) {
  source_.WaitFor(target_);  // The caller has ordered the copy on `target_` alone.
  for (std::size_t done = 0; done < bytes; done += kTransferChunk) {
    auto const size = std::min(kTransferChunk, bytes - done);
    auto const block = source_.StartDownload(static_cast<char const*>(from) + done, size)();
    target_.CopyWithin(static_cast<char*>(to) + done, block.get(), size);
    target_.Synchronize();
  }
  AddStat(Stat::kBytesStaged, static_cast<std::int64_t>(bytes));
}

}  // namespace shardwood
