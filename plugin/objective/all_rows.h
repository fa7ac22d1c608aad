// The rows of all processes on the host, for the few losses that need one order over them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "collective/communicator.h"
#include "data/layout/column.h"

namespace shardwood {

/// A collective. The value of each global row, from a column of width 1.
inline std::vector<float> AllRows(Column<float> const& column) {
  auto const& layout = *column.Rows();
  if (Communicator::Current() == nullptr && layout.GlobalRows() == GlobalRowMap{}) return column.ToHost();
  auto const shards = GatherFromWorld(layout.Shards());
  auto const values = GatherFromWorld(column.ToHost());
  std::vector<float> all(layout.TotalRows());
  for (std::size_t process = 0; process < shards.size(); ++process) {
    for (auto const& shard : shards[process]) {
      if (shard.Size() == 0) continue;
      std::copy_n(&values[process][shard.begin], shard.Size(), &all[shard.global_begin]);
    }
  }
  return all;
}

/// Fills a column of width 1 with this process's share of `all`, which has a value a global row.
template <typename T>
void UploadOwnRows(std::vector<T> const& all, Column<T>* out) {
  auto const& layout = *out->Rows();
  layout.Devices().Run([&](int rank, Stream& stream) {
    for (auto const& shard : layout.ShardsOn(rank)) {
      if (shard.Size() == 0) continue;
      stream.Upload(out->On(shard), &all[shard.global_begin], shard.Size() * sizeof(T));
    }
  });
}

}  // namespace shardwood
