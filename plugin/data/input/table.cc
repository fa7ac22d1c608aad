#include "data/input/array_block.h"

#include <set>

namespace shardwood::api {

void AwaitArrays([[maybe_unused]] Stream& gpu,
                 [[maybe_unused]] std::span<ArrayBlock const> arrays) {
#if SHARDWOOD_CUDA
  StreamScope const scope{gpu};
  std::set<std::int64_t> streams;
  for (auto const& array : arrays) {
    if (array.n_rows == 0 || array.n_columns == 0) continue;  // Its address may be null.
    predict::gpu::CheckOwnership(gpu, array.first.data, array.what);
    streams.insert(array.stream);
    if (array.first.present == nullptr) continue;
    predict::gpu::CheckOwnership(gpu, array.first.present, array.what);
    streams.insert(array.mask_stream);
  }
  for (auto const stream : streams) predict::gpu::WaitForStream(gpu, stream);
#endif
}

}  // namespace shardwood::api
