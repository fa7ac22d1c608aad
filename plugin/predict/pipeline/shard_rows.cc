#include "predict/pipeline/shard_rows.h"

#include <algorithm>

#include "predict/scratch.h"
#include "runtime/buffer.h"
#include "runtime/nvtx.h"

namespace shardwood::predict {

void PredictOnShards(Job const& job, RawMatrix const& rows, std::span<float> out) {
  NvtxRange const nvtx{"predict on shards"};
  auto const& layout = *rows.Rows();
  layout.Devices().Run([&](int rank, Stream& stream) {
    if (layout.RowsOn(rank) == 0) return;
    auto const launch = job.prepare(stream);
    auto const all_bytes = layout.RowsOn(rank) * (job.width * sizeof(float) + 1);
    auto const chunk_rows =
        MostChunkRows(job, ScratchBytes(stream.GetDevice(), std::min(kChunkBytes, all_bytes)));
    Buffer<float> results{stream, std::min(chunk_rows, layout.RowsOn(rank)) * job.width};
    for (auto const& shard : layout.ShardsOn(rank)) {
      for (std::size_t begin = 0; begin < shard.Size(); begin += chunk_rows) {
        job.check_interrupt();
        auto chunk = rows.On(rank);
        chunk.n_rows = std::min(chunk_rows, shard.Size() - begin);
        chunk.dense += (shard.offset + begin) * chunk.n_columns;
        auto const part = out.subspan((shard.begin + begin) * job.width, chunk.n_rows * job.width);
        if (job.adds) results.Upload(part);
        launch(chunk, results.Data());
        results.Download(part);
      }
    }
    CountRows(stream, layout.RowsOn(rank));
  });
}

}  // namespace shardwood::predict
