// Runs a job on rows in host memory, of which a GPU holds only a few chunks at a time.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "data/layout/layout.h"
#include "data/input/source.h"
#include "predict/pipeline/job.h"

namespace shardwood::predict {

/// Writes rows [begin, end) to `out` as [row][column], with NaN for what is missing. Several
/// threads call it at once.
using DenseReader = std::function<void(std::size_t begin, std::size_t end, float* out)>;

class HostRowPipeline {
 public:
  /// `out` is in host memory, and has `job.width` values for each row of `layout`.
  HostRowPipeline(Job const& job, LayoutPtr layout, std::size_t n_columns, float* out);

  /// Does all rows. Like the next, it returns when their results are in `out`.
  void Run(DenseReader const& read) const;
  void Run(HostPage const& page) const;

 private:
  /// Rows [first, first + count), from `page` if they stay sparse, and else from `read`.
  struct Batch {
    std::size_t first;
    std::size_t count;
    DenseReader const& read;
    HostPage const* page;
  };

  /// Whether one CPU does it all, so that nothing needs to be staged.
  [[nodiscard]] bool IsDirect() const;
  void RunDirectly(Batch const& batch) const;
  void RunStaged(Batch const& batch) const;

  Job const& job_;
  LayoutPtr layout_;
  std::size_t n_columns_;
  float* out_;
  std::vector<Kernel> kernels_;  ///< One a rank.
};

}  // namespace shardwood::predict
