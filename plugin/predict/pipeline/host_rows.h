// Runs a job on rows in host memory, and returns the results there. The rows pass through each GPU
// in chunks, a few at a time, so they need not fit in its memory.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "data/input/source.h"
#include "data/input/table.h"
#include "data/layout/layout.h"
#include "data/layout/placement.h"
#include "predict/pipeline/job.h"
#include "runtime/execution_context.h"

namespace shardwood::predict {

/// Chooses the devices on which `job` is quickest for rows in host memory, among those that
/// `placement` allows. A job too small to be worth a copy to a GPU and back stays on the CPU.
LayoutPtr PlaceHostRows(ExecutionContext& context, Placement placement, Job const& job,
                        std::size_t n_rows, std::size_t n_columns);

/// Writes rows [begin, end) to `out` as [row][column], with NaN for what is missing. Several
/// threads call it at once.
using DenseReader = std::function<void(std::size_t begin, std::size_t end, float* out)>;

class HostRowPipeline {
 public:
  /// Prepares `job`, which must outlive the pipeline, on the devices of `layout`. `out` is in host
  /// memory, and has `job.width` values for each row of `layout`.
  HostRowPipeline(Job const& job, LayoutPtr layout, std::size_t n_columns, float* out);

  /// Predicts all rows, and returns when their results are in `out`.
  void Run(DenseReader const& read) const;
  /// The same for arrays in host memory.
  void Run(Table const& table) const;
  /// Predicts the rows of one sparse page, and returns when their results are in `out`.
  void Run(HostPage const& page) const;

 private:
  /// Rows [first, first + count) of the layout. If `page` is set, the job reads them in sparse
  /// form. Otherwise `read` makes them dense. Both number the rows from 0, not from `first`.
  struct Batch {
    std::size_t first;
    std::size_t count;
    DenseReader const& read;
    HostPage const* page;
  };

  /// Whether the only device is the CPU, which needs no staging memory and writes straight to
  /// `out`.
  [[nodiscard]] bool IsDirect() const;
  void RunDirectly(Batch const& batch) const;
  void RunStaged(Batch const& batch) const;

  Job const& job_;
  LayoutPtr layout_;
  std::size_t n_columns_;
  float* out_;
  std::vector<Launcher> launchers_;  ///< One for each rank.
};

}  // namespace shardwood::predict
