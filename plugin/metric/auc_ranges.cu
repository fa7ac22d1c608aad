#include <algorithm>
#include <span>
#include <utility>

#include "collective/communicator.h"
#include "metric/auc_ranges.h"
#include "runtime/algorithms.h"

namespace shardwood {
namespace {

/// A row on its way to another worker.
struct CurveRow {
  std::uint64_t key;
  std::int64_t positive;
  std::int64_t negative;
};

std::vector<CurveRow> Download(SortedList const& list) {
  auto const keys = list.keys.ToHost();
  if (keys.empty()) return {};
  auto const positives = list.positives.ToHost();
  auto const negatives = list.negatives.ToHost();
  std::vector<CurveRow> rows(keys.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i] = {keys[i], positives[i + 1] - positives[i], negatives[i + 1] - negatives[i]};
  }
  return rows;
}

/// The first key of each worker's range but the first, from a sample of all workers' sorted lists.
/// They decide only how evenly the rows are spread.
std::vector<std::uint64_t> ChooseBounds(Communicator& comm,
                                        std::span<std::vector<CurveRow> const> lists) {
  constexpr std::size_t kSamplesPerWorker = 64;
  std::size_t n_own = 0;
  for (auto const& list : lists) n_own += list.size();
  auto const n_rows = static_cast<std::size_t>(comm.AllReduceSum(static_cast<std::int64_t>(n_own)));
  auto const stride = n_rows / (kSamplesPerWorker * comm.Size()) + 1;
  std::vector<std::uint64_t> own;
  for (auto const& list : lists) {
    // Each worker starts at another place, so that workers with like rows sample other keys.
    for (auto i = stride * comm.Rank() / comm.Size(); i < list.size(); i += stride) {
      own.push_back(list[i].key);
    }
  }
  std::vector<std::uint64_t> sample;
  for (auto const& theirs : comm.AllGather(std::move(own))) {
    sample.insert(sample.end(), theirs.begin(), theirs.end());
  }
  std::ranges::sort(sample);
  std::vector<std::uint64_t> bounds;
  for (int worker = 1; worker < comm.Size() && !sample.empty(); ++worker) {
    bounds.push_back(sample[sample.size() * worker / comm.Size()]);
  }
  return bounds;
}

/// Writes the weights in the order of the sorted keys, and a last entry of 0 for the prefix sums.
struct GatherWeights {
  CurveRow const* rows;
  std::uint32_t const* order;
  std::size_t n_rows;
  std::int64_t* positives;
  std::int64_t* negatives;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    positives[i] = i < n_rows ? rows[order[i]].positive : 0;
    negatives[i] = i < n_rows ? rows[order[i]].negative : 0;
  }
};

struct NumberRows {
  CurveRow const* rows;
  std::uint64_t* keys;
  std::uint32_t* order;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    keys[i] = rows[i].key;
    order[i] = static_cast<std::uint32_t>(i);
  }
};

SortedList UploadAndSort(Stream& stream, std::span<CurveRow const> arrived) {
  auto const n = arrived.size();
  if (n == 0) return {};
  RequireSortable(n);
  Buffer<CurveRow> const rows{stream, arrived};
  Buffer<std::uint32_t> const order{stream, n};
  SortedList list{{stream, n}, {stream, n + 1}, {stream, n + 1}};
  ForEach(stream, n, NumberRows{rows.Data(), list.keys.Data(), order.Data()});
  SortPairs(stream, list.keys.Span(), order.Span(), 32);
  ForEach(
      stream, n + 1,
      GatherWeights{rows.Data(), order.Data(), n, list.positives.Data(), list.negatives.Data()});
  list.AddUpWeights(stream);
  return list;
}

}  // namespace

CurveStep DealRowsByRange(Communicator& comm, DeviceGroup const& devices,
                          std::vector<SortedList>* lists) {
  std::vector<std::vector<CurveRow>> own(devices.Size());
  devices.Run([&](int rank, Stream&) { own[rank] = Download(std::exchange((*lists)[rank], {})); });
  auto const bounds = ChooseBounds(comm, own);

  std::vector<std::vector<CurveRow>> for_worker(comm.Size());
  std::vector<std::int64_t> weights(2 * for_worker.size());  // [range][positive, negative]
  for (auto& list : own) {
    std::size_t range = 0;
    for (auto const& row : std::exchange(list, {})) {
      while (range < bounds.size() && row.key >= bounds[range]) ++range;
      for_worker[range].push_back(row);
      weights[2 * range] += row.positive;
      weights[2 * range + 1] += row.negative;
    }
  }
  comm.AllReduce(Op::kSum, weights);
  auto const arrived = comm.AllToAll(std::move(for_worker));
  devices.Run([&](int rank, Stream& stream) {
    auto const start_of = [&](int device) { return arrived.size() * device / devices.Size(); };
    (*lists)[rank] = UploadAndSort(
        stream, std::span{arrived}.subspan(start_of(rank), start_of(rank + 1) - start_of(rank)));
  });

  CurveStep earlier{};
  for (std::size_t range = 0; std::cmp_less(range, comm.Rank()); ++range) {
    earlier.positive_before += weights[2 * range];
    earlier.negative_before += weights[2 * range + 1];
  }
  return earlier;
}

}  // namespace shardwood
