#include "data/layout/reshard.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "runtime/stats.h"

namespace shardwood {
namespace {

using BytesBefore = std::function<std::size_t(std::size_t)>;
using Range = std::pair<std::size_t, std::size_t>;

/// A rank's rows, with neighbouring shards joined, so that equal rows give equal ranges.
std::vector<Range> RowsOf(Layout const& layout, int rank) {
  std::vector<Range> ranges;
  for (auto const& shard : layout.ShardsOn(rank)) {
    if (shard.Size() == 0) continue;
    if (ranges.empty() || ranges.back().second != shard.begin) ranges.emplace_back(shard.begin, 0);
    ranges.back().second = shard.end;
  }
  return ranges;
}

/// The rank of `from` that has the same stream and exactly the same rows as `rank` has in `to`, and
/// whose buffer can therefore be taken over. -1 if there is none.
int Predecessor(Layout const& from, Layout const& to, int rank) {
  for (int old = 0; old < from.Devices().Size(); ++old) {
    if (&from.Devices().At(old) != &to.Devices().At(rank)) continue;
    if (RowsOf(from, old) == RowsOf(to, rank)) return old;
  }
  return -1;
}

/// Where one plane of each shard starts in its rank's buffer, and how large a rank's plane is.
struct ByteMap {
  ByteMap(Layout const& layout, BytesBefore const& bytes_before)
      : plane_bytes(layout.Devices().Size()) {
    for (auto const& shard : layout.Shards()) {
      starts.push_back(plane_bytes[shard.rank]);
      plane_bytes[shard.rank] += bytes_before(shard.end) - bytes_before(shard.begin);
    }
  }

  std::vector<std::size_t> starts;
  std::vector<std::size_t> plane_bytes;
};

void Transfer(Stream& target, std::byte* to, Stream& source, std::byte const* from,
              std::size_t bytes) {
  CopyBetween(target, to, source, from, bytes);
  if (&target.GetDevice() != &source.GetDevice())
    AddStat(Stat::kBytesMoved, static_cast<std::int64_t>(bytes));
}

void WaitForAll(DeviceGroup const& later, DeviceGroup const& earlier) {
  for (int a = 0; a < later.Size(); ++a) {
    for (int b = 0; b < earlier.Size(); ++b) later.At(a).WaitFor(earlier.At(b));
  }
}

}  // namespace

void MoveRows(Layout const& from, Layout const& to, BytesBefore const& bytes_before,
              std::size_t planes, std::vector<Buffer<std::byte>>* parts) {
  ByteMap const old_map{from, bytes_before};
  ByteMap const new_map{to, bytes_before};
  std::vector<Buffer<std::byte>> moved(to.Devices().Size());
  std::vector<int> predecessors;
  for (int rank = 0; rank < to.Devices().Size(); ++rank) {
    predecessors.push_back(Predecessor(from, to, rank));
    if (predecessors[rank] < 0) {
      moved[rank] = {to.Devices().At(rank), new_map.plane_bytes[rank] * planes, Contents::kRows};
    }
  }

  WaitForAll(to.Devices(), from.Devices());
  // Both lists of shards are in row order, so one merge finds every overlap.
  for (std::size_t i = 0, j = 0; i < from.Shards().size() && j < to.Shards().size();) {
    auto const& source = from.Shards()[i];
    auto const& target = to.Shards()[j];
    auto const begin = std::max(source.begin, target.begin);
    auto const end = std::min(source.end, target.end);
    if (begin < end && predecessors[target.rank] < 0) {
      auto const read = old_map.starts[i] + bytes_before(begin) - bytes_before(source.begin);
      auto const write = new_map.starts[j] + bytes_before(begin) - bytes_before(target.begin);
      for (std::size_t plane = 0; plane < planes; ++plane) {
        Transfer(to.Devices().At(target.rank),
                 moved[target.rank].Address() + plane * new_map.plane_bytes[target.rank] + write,
                 from.Devices().At(source.rank),
                 (*parts)[source.rank].Address() + plane * old_map.plane_bytes[source.rank] + read,
                 bytes_before(end) - bytes_before(begin));
      }
    }
    ++(source.end <= target.end ? i : j);
  }
  // The old buffers are freed on their own streams, which must not happen before the copies end.
  WaitForAll(from.Devices(), to.Devices());

  for (int rank = 0; rank < to.Devices().Size(); ++rank) {
    if (predecessors[rank] >= 0) moved[rank] = std::move((*parts)[predecessors[rank]]);
  }
  *parts = std::move(moved);
}

}  // namespace shardwood
