#include "predict/pipeline/host_rows.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "predict/pipeline/async_copier.h"
#include "predict/scratch.h"
#include "runtime/buffer.h"
#include "runtime/nvtx.h"
#include "runtime/threads.h"

namespace shardwood::predict {
namespace {

/// Each device has three chunks in flight: the CPU fills one, one is copied, and one is computed.
constexpr std::size_t kSlotsPerDevice = 3;

/// Rows [begin, end) of a batch, which take `bytes` of staging memory.
struct StagedChunk {
  std::size_t begin;
  std::size_t end;
  std::size_t bytes;

  [[nodiscard]] std::size_t Rows() const { return end - begin; }
};

/// The staging memory and the device memory for one chunk in flight. Later chunks reuse it.
struct Slot {
  Slot(Stream& stream, std::size_t row_bytes, std::size_t result_bytes)
      : staged_rows{stream.AllocateStaging(row_bytes)},
        staged_results{stream.AllocateStaging(result_bytes)},
        rows{stream, row_bytes},
        results{stream, result_bytes},
        copier{MakeAsyncCopier(stream)} {}

  /// Waits for the chunk in flight, if there is one, and copies its results to the caller's array.
  void Finish() {
    if (destination.empty()) return;
    copier->Wait();
    ParallelCopy(destination.data(), staged_results.get(), destination.size_bytes());
    destination = {};
  }

  StagingMemory staged_rows;
  StagingMemory staged_results;
  Buffer<std::byte> rows;
  Buffer<std::byte> results;
  /// Declared after the memory, so that its destructor waits for the copies before that is freed.
  std::unique_ptr<AsyncCopier> copier;
  std::span<float> destination;  ///< Where the results belong. Empty if no chunk is in flight.
};

/// Packs a chunk into `staged`: first its row offsets, counted from 0, and then its entries.
/// Returns the view that is valid once those bytes have been copied to `on_device`.
RawView StageSparse(HostPage const& page, StagedChunk const& chunk, std::size_t n_columns,
                    std::byte* staged, std::byte const* on_device) {
  auto const offsets = page.offsets.subspan(chunk.begin, chunk.Rows() + 1);
  std::ranges::transform(offsets, reinterpret_cast<std::uint64_t*>(staged),
                         [&](std::uint64_t offset) { return offset - offsets.front(); });
  ParallelCopy(staged + offsets.size_bytes(), page.entries + offsets.front(),
               chunk.bytes - offsets.size_bytes());
  return {chunk.Rows(), n_columns, nullptr, reinterpret_cast<std::uint64_t const*>(on_device),
          reinterpret_cast<Entry const*>(on_device + offsets.size_bytes())};
}

/// Like `StageSparse`, but writes the chunk as [row][column].
RawView StageDense(DenseReader const& read, StagedChunk const& chunk, std::size_t n_columns,
                   std::byte* staged, std::byte const* on_device) {
  auto const grain = DivRoundUp(std::size_t{1} << 15, n_columns + 1);
  ParallelRanges(chunk.Rows(), grain, [&](std::size_t begin, std::size_t end) {
    read(chunk.begin + begin, chunk.begin + end,
         reinterpret_cast<float*>(staged) + begin * n_columns);
  });
  return {chunk.Rows(), n_columns, reinterpret_cast<float const*>(on_device)};
}

}  // namespace

LayoutPtr PlaceHostRows(ExecutionContext& context, Placement placement, Job const& job,
                        std::size_t n_rows, std::size_t n_columns) {
  constexpr double kRoundTripNanoseconds = 1e5;  // To a GPU and back.
  // One more GPU is used for each such amount of CPU work, which keeps it busy for some 5 ms.
  constexpr double kNanosecondsPerGpu = 1e10;
  // From this many rows on, GPUs that the user has asked for are used however small the job is. It
  // is also the fewest rows for which the estimate counts on another CPU thread.
  constexpr std::size_t kFewRows = 64;
  auto const n_allowed = static_cast<int>(AllowedGpus(placement).size());
  if (n_allowed == 0) return Place(context, placement, n_rows, n_columns);

  bool const has_choice = placement.IsDefault();
  double const work = job.nanoseconds_per_row * static_cast<double>(n_rows);
  auto const n_threads = std::clamp<std::size_t>(n_rows / kFewRows, 1, CpuThreads());
  if (work / static_cast<double>(n_threads) < kRoundTripNanoseconds &&
      (has_choice || n_rows < kFewRows)) {
    return Place(context, {.n_gpus = 0}, n_rows, n_columns);
  }
  if (has_choice) {
    auto const max_gpus =
        placement.n_shards > 0 ? std::min(n_allowed, placement.n_shards) : n_allowed;
    placement.n_gpus = static_cast<int>(std::clamp<double>(work / kNanosecondsPerGpu, 1, max_gpus));
  }
  return Place(context, placement, n_rows, n_columns);
}

HostRowPipeline::HostRowPipeline(Job const& job, LayoutPtr layout, std::size_t n_columns,
                                 float* out)
    : job_{job}, layout_{std::move(layout)}, n_columns_{n_columns}, out_{out} {
  NvtxRange const nvtx{"prepare prediction"};
  for (int rank = 0; rank < layout_->Devices().Size(); ++rank) {
    auto& stream = layout_->Devices().At(rank);
    StreamScope const scope{stream};
    launchers_.push_back(job.prepare(stream));
  }
}

bool HostRowPipeline::IsDirect() const {
  return !layout_->Devices().IsGpu() && launchers_.size() == 1;
}

void HostRowPipeline::Run(DenseReader const& read) const {
  Batch const batch{0, layout_->Rows(), read, nullptr};
  IsDirect() ? RunDirectly(batch) : RunStaged(batch);
}

void HostRowPipeline::Run(Table const& table) const {
  Run([&](std::size_t begin, std::size_t end, float* out) {
    ReadOnHost(table, begin, end, {0, n_columns_}, out);
  });
}

void HostRowPipeline::Run(HostPage const& page) const {
  DenseReader const read = [&](std::size_t begin, std::size_t end, float* out) {
    Densify(page, begin, end, n_columns_, out);
  };
  // In sparse rows, each step down a tree needs a binary search, so rows are made dense if that
  // does not inflate them much. On the CPU, even very sparse rows are made dense unless they have
  // far more columns than the job has steps, because clearing a cell is much quicker than a step.
  bool const dense =
      n_columns_ > 0 &&
      (IsWorthDense(page.Rows(), n_columns_, page.offsets.back() - page.offsets.front()) ||
       (IsDirect() && static_cast<double>(n_columns_) < 8 * job_.nanoseconds_per_row));
  Batch const batch{page.first_row, page.Rows(), read, dense ? nullptr : &page};
  IsDirect() ? RunDirectly(batch) : RunStaged(batch);
}

void HostRowPipeline::RunDirectly(Batch const& batch) const {
  NvtxRange const nvtx{"predict on cpu"};
  // Cut the rows into blocks, about four for each thread. A block must be enough work to be worth
  // waking a thread for, but above all small enough to stay in the cache while the trees pass.
  constexpr std::size_t kBlockCells = std::size_t{1} << 16;
  constexpr std::size_t kRowMultiple = 32;  // The CPU kernels take several rows at once.
  constexpr double kMinNanoseconds = 2e4;
  auto const row_cells = job_.width + (batch.page != nullptr ? 0 : n_columns_);
  auto const share =
      std::max(DivRoundUp(batch.count, std::size_t{4} * CpuThreads()),
               static_cast<std::size_t>(kMinNanoseconds / (job_.nanoseconds_per_row + 1)));
  auto block = std::min(RoundUp(share + 1, kRowMultiple), DivRoundUp(kBlockCells, row_cells + 1));
  if (block > kRowMultiple) block -= block % kRowMultiple;
  auto& cpu = layout_->Devices().At(0);
  ParallelRanges(batch.count, block, [&](std::size_t begin, std::size_t end) {
    job_.check_interrupt();
    StreamScope const scope{cpu};
    RawView rows{end - begin, n_columns_};
    std::unique_ptr<float[]> cells;
    if (batch.page != nullptr) {
      rows.offsets = &batch.page->offsets[begin];
      rows.entries = batch.page->entries;
    } else {
      cells = std::make_unique_for_overwrite<float[]>(rows.n_rows * n_columns_);
      batch.read(begin, end, cells.get());
      rows.dense = cells.get();
    }
    launchers_[0](rows, out_ + (batch.first + begin) * job_.width);
  });
  CountRows(cpu, batch.count);
}

void HostRowPipeline::RunStaged(Batch const& batch) const {
  NvtxRange const nvtx{"predict host rows"};
  auto const bytes_of = [&](std::size_t begin, std::size_t end) {
    if (batch.page == nullptr) return (end - begin) * n_columns_ * sizeof(float);
    auto const n_entries = batch.page->offsets[end] - batch.page->offsets[begin];
    return (end - begin + 1) * sizeof(std::uint64_t) + n_entries * sizeof(Entry);
  };
  auto const result_bytes = job_.width * sizeof(float);
  auto const batch_bytes = std::max(bytes_of(0, batch.count), batch.count * (result_bytes + 1));
  auto const chunk_bytes =
      ScratchBytes(layout_->Devices().Members(), std::min(kChunkBytes, batch_bytes));
  auto const max_rows = std::clamp<std::size_t>(DivRoundUp(batch.count, layout_->Shards().size()),
                                                1, MostChunkRows(job_, chunk_bytes));
  // Each chunk takes as many rows as fit in `chunk_bytes`, but at least one and at most `max_rows`.
  std::vector<StagedChunk> chunks;
  std::size_t max_bytes = 0;
  for (std::size_t begin = 0, end = 0; begin < batch.count; begin = end) {
    end = PartitionPoint(begin + 1, std::min(begin + max_rows, batch.count),
                         [&](std::size_t row) { return bytes_of(begin, row + 1) <= chunk_bytes; });
    chunks.push_back({begin, end, bytes_of(begin, end)});
    max_bytes = std::max(max_bytes, chunks.back().bytes);
  }

  // Chunks go to the devices round-robin, so that all of them work at once. One thread can drive
  // them all, because it only queues work. The slow part is filling the staging memory, and that
  // uses every CPU thread.
  auto const n_devices = launchers_.size();
  auto const stream_of = [&](std::size_t i) -> Stream& {
    return layout_->Devices().At(static_cast<int>(i % n_devices));
  };
  std::vector<Slot> slots;
  for (std::size_t i = 0; i < std::min(chunks.size(), kSlotsPerDevice * n_devices); ++i) {
    StreamScope const scope{stream_of(i)};
    slots.emplace_back(stream_of(i), max_bytes, max_rows * result_bytes);
  }
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    auto const& chunk = chunks[i];
    auto& slot = slots[i % slots.size()];
    slot.Finish();
    job_.check_interrupt();
    StreamScope const scope{stream_of(i)};
    auto* const staged = slot.staged_rows.get();
    auto const rows = batch.page != nullptr
                          ? StageSparse(*batch.page, chunk, n_columns_, staged, slot.rows.Data())
                          : StageDense(batch.read, chunk, n_columns_, staged, slot.rows.Data());
    slot.copier->StartUpload(slot.rows.Data(), staged, chunk.bytes);
    std::span const results{out_ + (batch.first + chunk.begin) * job_.width,
                            chunk.Rows() * job_.width};
    if (job_.adds) {
      ParallelCopy(slot.staged_results.get(), results.data(), results.size_bytes());
      slot.copier->StartUpload(slot.results.Data(), slot.staged_results.get(),
                               results.size_bytes());
    }
    launchers_[i % n_devices](rows, reinterpret_cast<float*>(slot.results.Data()));
    slot.copier->StartDownload(slot.staged_results.get(), slot.results.Data(),
                               results.size_bytes());
    slot.destination = results;
    CountRows(stream_of(i), chunk.Rows());
  }
  // Collect the chunks that are still in flight, the oldest first.
  for (std::size_t i = 0; i < slots.size(); ++i) slots[(chunks.size() + i) % slots.size()].Finish();
}

}  // namespace shardwood::predict
