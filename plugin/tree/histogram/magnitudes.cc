#include "tree/histogram/magnitudes.h"

#include <array>

#include "runtime/threads.h"

namespace shardwood {

void CountMagnitudes(Stream& stream, GradientView gradients, std::size_t n_rows,
                     std::int64_t* counts) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return gpu::CountMagnitudes(stream, gradients, n_rows, counts);
#endif
  stream.BeginCpuLaunch();
  for (std::uint32_t target = 0; target < gradients.n_targets; ++target) {
    ParallelRanges(n_rows, 1 << 14, [&](std::size_t begin, std::size_t end) {
      std::array<std::uint32_t, kClassesPerTarget> local{};
      for (auto row = begin; row < end; ++row) {
        auto const pair = gradients.Of(target)[row];
        local[MagnitudeClass(pair.grad)] += pair.grad != 0 ? 1 : 0;
        local[kMagnitudeClasses + MagnitudeClass(pair.hess)] += pair.hess != 0 ? 1 : 0;
      }
      for (std::size_t i = 0; i < local.size(); ++i) {
        if (local[i] != 0)
          AtomicAdd(counts + std::size_t{target} * kClassesPerTarget + i, local[i]);
      }
    });
  }
}

}  // namespace shardwood
