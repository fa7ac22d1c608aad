#include "predict/pipeline/host_rows.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "predict/pipeline/async_copier.h"
#include "runtime/buffer.h"
#include "runtime/threads.h"

namespace shardwood::predict {
namespace {

/// The most that a chunk's rows, and its results, may take, unless one row alone needs more.
constexpr std::size_t kChunkBytes = std::size_t{16} << 20;
/// The most CPU work in a chunk. A GPU does it in about a second, far within any timeout.
constexpr double kChunkNanoseconds = 1e12;
/// While one chunk of a device is filled, the second is copied and the third is worked on.
constexpr std::size_t kSlotsPerDevice = 3;

/// Rows [begin, end) of a batch.
struct Chunk {
  std::size_t begin;
  std::size_t end;
  std::size_t bytes;

  [[nodiscard]] std::size_t Rows() const { return end - begin; }
};

/// The memory of one chunk on its way through a device.
struct Slot {
  Slot(Stream& stream, std::size_t row_bytes, std::size_t result_bytes)
      : staged_rows{stream.AllocateStaging(row_bytes)},
        staged_results{stream.AllocateStaging(result_bytes)},
        rows{stream, row_bytes},
        results{stream, result_bytes},
        copier{MakeCourier(stream)} {}

  /// Waits for the chunk under way, if there is one, and hands over its results.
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
  std::unique_ptr<AsyncCopier> copier;  ///< Last, so that its copies end before the memory goes.
  std::span<float> destination;
};

/// Packs a chunk as its offsets and then its entries. Returns it as it will lie at `on_device`.
RawView StageSparse(HostPage const& page, Chunk const& chunk, std::size_t n_columns,
                    std::byte* staged, std::byte const* on_device) {
  auto const offsets = page.offsets.subspan(chunk.begin, chunk.Rows() + 1);
  std::ranges::transform(offsets, reinterpret_cast<std::uint64_t*>(staged),
                         [&](std::uint64_t offset) { return offset - offsets.front(); });
  ParallelCopy(staged + offsets.size_bytes(), page.entries + offsets.front(),
               chunk.bytes - offsets.size_bytes());
  return {chunk.Rows(), n_columns, nullptr, reinterpret_cast<std::uint64_t const*>(on_device),
          reinterpret_cast<Entry const*>(on_device + offsets.size_bytes())};
}

RawView StageDense(DenseReader const& read, Chunk const& chunk, std::size_t n_columns,
                   std::byte* staged, std::byte const* on_device) {
  auto const grain = DivRoundUp(std::size_t{1} << 15, n_columns + 1);
  ParallelRanges(chunk.Rows(), grain, [&](std::size_t begin, std::size_t end) {
    read(chunk.begin + begin, chunk.begin + end,
         reinterpret_cast<float*>(staged) + begin * n_columns);
  });
  return {chunk.Rows(), n_columns, reinterpret_cast<float const*>(on_device)};
}

}  // namespace

HostRowPipeline::HostRowPipeline(Job const& job, LayoutPtr layout, std::size_t n_columns, float* out)
    : job_{job}, layout_{std::move(layout)}, n_columns_{n_columns}, out_{out} {
  for (int rank = 0; rank < layout_->Devices().Size(); ++rank) {
    auto& stream = layout_->Devices().At(rank);
    StreamScope const scope{stream};
    kernels_.push_back(job.prepare(stream));
  }
}

bool HostRowPipeline::IsDirect() const { return !layout_->Devices().IsGpu() && kernels_.size() == 1; }

void HostRowPipeline::Run(DenseReader const& read) const {
  Batch const batch{0, layout_->Rows(), read, nullptr};
  IsDirect() ? RunDirectly(batch) : RunStaged(batch);
}

void HostRowPipeline::Run(HostPage const& page) const {
  DenseReader const read = [&](std::size_t begin, std::size_t end, float* out) {
    Densify(page, begin, end, n_columns_, out);
  };
  // The CPU clears several cells in the time of one step down a tree, and a search takes many.
  bool const dense =
      n_columns_ > 0 &&
      (IsWorthDense(page.Rows(), n_columns_, page.offsets.back() - page.offsets.front()) ||
       (IsDirect() && static_cast<double>(n_columns_) < 8 * job_.nanoseconds_per_row));
  Batch const batch{page.first_row, page.Rows(), read, dense ? nullptr : &page};
  IsDirect() ? RunDirectly(batch) : RunStaged(batch);
}

void HostRowPipeline::RunDirectly(Batch const& batch) const {
  // A block's rows stay in the cache while the trees pass, and are worth waking a thread for.
  constexpr std::size_t kBlockCells = std::size_t{1} << 16;
  constexpr std::size_t kLanes = 16;
  constexpr double kLeastNanoseconds = 2e4;
  auto const row_cells = job_.width + (batch.page != nullptr ? 0 : n_columns_);
  auto const share =
      std::max(DivRoundUp(batch.count, std::size_t{4} * CpuThreads()),
               static_cast<std::size_t>(kLeastNanoseconds / (job_.nanoseconds_per_row + 1)));
  auto const block = std::min(RoundUp(share + 1, kLanes), DivRoundUp(kBlockCells, row_cells + 1));
  auto& cpu = layout_->Devices().At(0);
  ParallelRanges(batch.count, block, [&](std::size_t begin, std::size_t end) {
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
    kernels_[0](rows, out_ + (batch.first + begin) * job_.width);
  });
  CountRows(cpu, batch.count);
}

void HostRowPipeline::RunStaged(Batch const& batch) const {
  auto const bytes_of = [&](std::size_t begin, std::size_t end) {
    if (batch.page == nullptr) return (end - begin) * n_columns_ * sizeof(float);
    auto const n_entries = batch.page->offsets[end] - batch.page->offsets[begin];
    return (end - begin + 1) * sizeof(std::uint64_t) + n_entries * sizeof(Entry);
  };
  auto const result_bytes = job_.width * sizeof(float);
  auto const most_rows = std::max<std::size_t>(
      1,
      std::min({DivRoundUp(batch.count, layout_->Shards().size()), kChunkBytes / (result_bytes + 1),
                static_cast<std::size_t>(kChunkNanoseconds / (job_.nanoseconds_per_row + 1))}));
  std::vector<Chunk> chunks;
  std::size_t most_bytes = 0;
  for (std::size_t begin = 0, end = 0; begin < batch.count; begin = end) {
    end = PartitionPoint(begin + 1, std::min(begin + most_rows, batch.count),
                         [&](std::size_t row) { return bytes_of(begin, row + 1) <= kChunkBytes; });
    chunks.push_back({begin, end, bytes_of(begin, end)});
    most_bytes = std::max(most_bytes, chunks.back().bytes);
  }

  // Chunks are dealt in turn, so that all devices work at once. This thread drives them all: it
  // only queues, and the slow part, filling the staging memory, gets every CPU thread.
  auto const n_devices = kernels_.size();
  auto const device_of = [&](std::size_t i) -> Stream& {
    return layout_->Devices().At(static_cast<int>(i % n_devices));
  };
  std::vector<Slot> slots;
  for (std::size_t i = 0; i < std::min(chunks.size(), kSlotsPerDevice * n_devices); ++i) {
    StreamScope const scope{device_of(i)};
    slots.emplace_back(device_of(i), most_bytes, most_rows * result_bytes);
  }
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    auto const& chunk = chunks[i];
    auto& slot = slots[i % slots.size()];
    slot.Finish();
    StreamScope const scope{device_of(i)};
    auto* const staged = slot.staged_rows.get();
    auto const rows = batch.page != nullptr
                          ? StageSparse(*batch.page, chunk, n_columns_, staged, slot.rows.Data())
                          : StageDense(batch.read, chunk, n_columns_, staged, slot.rows.Data());
    slot.copier->Send(slot.rows.Data(), staged, chunk.bytes);
    std::span const results{out_ + (batch.first + chunk.begin) * job_.width,
                            chunk.Rows() * job_.width};
    if (job_.adds) {
      ParallelCopy(slot.staged_results.get(), results.data(), results.size_bytes());
      slot.copier->Send(slot.results.Data(), slot.staged_results.get(), results.size_bytes());
    }
    kernels_[i % n_devices](rows, reinterpret_cast<float*>(slot.results.Data()));
    slot.copier->Fetch(slot.staged_results.get(), slot.results.Data(), results.size_bytes());
    slot.destination = results;
    CountRows(device_of(i), chunk.Rows());
  }
  for (std::size_t i = 0; i < slots.size(); ++i) slots[(chunks.size() + i) % slots.size()].Finish();
}

}  // namespace shardwood::predict
