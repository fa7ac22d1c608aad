#include "data/fields.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <string_view>

#include "runtime/error.h"
#include "runtime/nvtx.h"
#include "runtime/random.h"
#include "runtime/stats.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

std::uint64_t NextVersion() {
  static std::atomic<std::uint64_t> last{0};
  return ++last;
}

std::atomic<bool> trusts_expiry{false};

/// Hashes ranges of the bytes in parallel. Each range's hash is mixed with its place and added, so
/// the result does not depend on the threads. It is 0 for an empty field.
template <typename T>
std::size_t Hash(std::span<T const> values) {
  std::string_view const bytes{reinterpret_cast<char const*>(values.data()), values.size_bytes()};
  std::atomic<std::size_t> sum{0};
  ParallelRanges(bytes.size(), std::size_t{1} << 17, [&](std::size_t begin, std::size_t end) {
    auto const piece = std::hash<std::string_view>{}(bytes.substr(begin, end - begin));
    sum += RandomKey{}.With(begin).With(piece).Bits();
  });
  return sum;
}

Column<float> Load(LayoutPtr const& layout, std::span<float const> values, char const* name,
                   bool one_per_row) {
  auto const n_rows = layout->Rows();
  if (values.empty()) return {};
  if (n_rows == 0 || values.size() % n_rows != 0 || (one_per_row && values.size() != n_rows)) {
    Fail("The matrix has ", n_rows, " rows but ", values.size(), " ", name, ".");
  }
  return Column<float>::FromHost(layout, values, values.size() / n_rows);
}

void CheckWeights(std::span<float const> weights) {
  auto const bad = std::find_if(weights.begin(), weights.end(),
                                [](float weight) { return weight < 0 || !std::isfinite(weight); });
  if (bad != weights.end()) {
    Fail("Weight ", bad - weights.begin(), " is ", *bad,
         ". Weights must be finite and not negative.");
  }
}

/// Repeats the weight of each query for each of its rows.
std::vector<float> SpreadOverRows(HostFields const& host) {
  if (host.weights.size() + 1 != host.queries.size()) {
    Fail("The matrix has ", host.queries.size() - 1, " query groups but ", host.weights.size(),
         " weights. With query groups, give one weight a group.");
  }
  std::vector<float> weights;
  for (std::size_t query = 0; query < host.weights.size(); ++query) {
    weights.resize(host.queries[query + 1], host.weights[query]);
  }
  return weights;
}

}  // namespace

FieldHashes FieldHashes::Of(HostFields const& host) {
  NvtxRange const range{"hash fields"};
  AddStat(Stat::kFieldHashes);
  return {Hash(host.labels), Hash(host.weights),
          Hash(host.lower_bounds) + 3 * Hash(host.upper_bounds), Hash(host.base_margins),
          Hash(host.queries)};
}

void HashCache::TrustExpiry() { trusts_expiry = true; }

FieldHashes const& HashCache::Of(HostFields const& host) {
  if (is_current_) return hashes_;
  hashes_ = FieldHashes::Of(host);
  is_current_ = trusts_expiry.load();
  return hashes_;
}

void Fields::Agree(Communicator& comm) {
  version = NextVersion();
  bool const has_rows = layout->Rows() > 0;
  std::array const columns{std::pair{&labels, "label"}, std::pair{&weights, "weight"},
                           std::pair{&lower_bounds, "label_lower_bound"},
                           std::pair{&upper_bounds, "label_upper_bound"},
                           std::pair{&base_margins, "base_margin"}};
  for (auto const& [column, name] : columns) {
    std::size_t const width =
        comm.AllReduceMax(has_rows ? static_cast<std::int64_t>(column->Width()) : 0);
    if (!has_rows) *column = width > 0 ? Column<float>{layout, width} : Column<float>{};
    if (column->Width() == width) continue;
    Fail("Its matrix has ", column->Width(), " column(s) of ", name, ", but another worker's has ",
         width, ".");
  }
  // Two questions share one roll call.
  auto const any = comm.AllReduceMax(
      Communicator::Words{has_rows && !queries.empty(), has_rows && weights && !own_weights_zero});
  bool const any_queries = any[0] != 0;
  bool const any_positive_weight = any[1] != 0;
  // A list that holds only its end, 0, says that the matrix is for ranking but has no query.
  if (!has_rows) queries.assign(any_queries ? 1 : 0, 0);
  if (queries.empty() && any_queries) {
    Fail("Its matrix has no query groups, but another worker's has.");
  }
  all_weights_zero = weights && !any_positive_weight;
}

void Fields::Reshard(LayoutPtr const& to) {
  for (auto* column : {&labels, &weights, &lower_bounds, &upper_bounds, &base_margins}) {
    column->Reshard(to);
  }
  layout = to;
}

void Fields::HandOver(StreamHandover& handover) {
  layout = handover.NewLayout(layout);
  for (auto* column : {&labels, &weights, &lower_bounds, &upper_bounds, &base_margins}) {
    column->HandOver(handover);
  }
}

void Fields::Update(LayoutPtr const& to, HostFields const& host, FieldHashes const& host_hashes) {
  Reshard(to);
  if (version != 0 && hashes == host_hashes) return;

  NvtxRange const range{"upload fields"};
  version = NextVersion();
  // Each hash is stored only once its field has been uploaded. After a failure, the next call
  // therefore uploads what is still missing.
  if (hashes.labels != host_hashes.labels) {
    labels = Load(to, host.labels, "labels", false);
    hashes.labels = host_hashes.labels;
  }
  if (hashes.weights != host_hashes.weights || hashes.queries != host_hashes.queries) {
    CheckWeights(host.weights);
    bool const by_query = !host.queries.empty() && !host.weights.empty();
    weights = by_query ? Load(to, SpreadOverRows(host), "weights", true)
                       : Load(to, host.weights, "weights", true);
    queries.assign(host.queries.begin(), host.queries.end());
    query_weights.assign(host.weights.begin(),
                         by_query ? host.weights.end() : host.weights.begin());
    all_weights_zero = own_weights_zero =
        weights && *std::max_element(host.weights.begin(), host.weights.end()) == 0;
    hashes.weights = host_hashes.weights;
    hashes.queries = host_hashes.queries;
  }
  if (hashes.bounds != host_hashes.bounds) {
    auto lower = Load(to, host.lower_bounds, "lower label bounds", true);
    upper_bounds = Load(to, host.upper_bounds, "upper label bounds", true);
    lower_bounds = std::move(lower);
    hashes.bounds = host_hashes.bounds;
  }
  if (hashes.base_margins != host_hashes.base_margins) {
    base_margins = Load(to, host.base_margins, "base margins", false);
    hashes.base_margins = host_hashes.base_margins;
  }
}

}  // namespace shardwood
