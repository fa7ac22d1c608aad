#include "api/predictor.h"

#include <algorithm>

#include "api/cut_check.h"
#include "predict/few_rows.h"
#include "predict/pipeline/shard_rows.h"
#include "runtime/error.h"

namespace shardwood::api {
namespace {

predict::TreeRange RangeOf(ModelView const& model, TreeSelection trees) {
  auto const [begin, end, weights] = trees;
  if (begin < 0 || begin > end || end > model.Trees()) {
    Fail("Trees ", begin, " to ", end, " were asked for, but the model has ", model.Trees(),
         ". Check iteration_range.");
  }
  predict::TreeRange range{static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(end)};
  if (weights == nullptr) return range;
  if (weights->size() < range.end) {
    Fail("The model is damaged: it has ", weights->size(), " dropout weights for ", model.Trees(),
         " trees.");
  }
  range.weights.assign(weights->begin() + begin, weights->begin() + end);
  return range;
}

void CheckColumns(ModelView const& model, std::size_t n_columns) {
  if (n_columns == model.Features()) return;
  Fail("Number of columns in data must equal to the trained model: the data has ", n_columns,
       ", and the model ", model.Features(), ".");
}

void CheckBaseMargins(ModelView const& model, std::size_t n_rows, std::size_t given_rows,
                      std::size_t given_columns) {
  if (given_rows == n_rows && given_columns == model.Outputs()) return;
  Fail("Invalid shape of base_margin. Expected: (", n_rows, ", ", model.Outputs(), "), got (",
       given_rows, ", ", given_columns, ").");
}

void CheckResultSize(predict::Job const& job, std::size_t n_rows, std::span<float> out) {
  if (out.size() == n_rows * job.width) return;
  Fail("There are ", out.size(), " margins for ", n_rows, " rows of ", job.width, " outputs.");
}

}  // namespace

void StartMargins(ModelView const& model, HostFields const& fields, std::vector<float>* out) {
  if (auto const given = fields.base_margins; !given.empty()) {
    bool const fills_rows = fields.n_rows > 0 && given.size() % fields.n_rows == 0;
    auto const given_rows = fills_rows ? fields.n_rows : given.size();
    CheckBaseMargins(model, fields.n_rows, given_rows, given.size() / given_rows);
    return out->assign(given.begin(), given.end());
  }
  auto const scores = model.BaseScores();
  out->assign(fields.n_rows * scores.size(), scores[0]);
  for (std::size_t row = 0; scores.size() > 1 && row < fields.n_rows; ++row) {
    std::ranges::copy(scores, out->data() + row * scores.size());
  }
}

void Predictor::ForgetModel() {
  std::scoped_lock const lock{mutex_};
  copy_.reset();
}

void Predictor::AddTrees(ModelView const& model, TreeSelection trees, RawMatrix const& rows,
                         Column<float>* margins) const {
  auto const forest = Read(model);
  CheckSplitsLieOnCuts(rows.DecodedFrom(), model, trees.begin, trees.end);
  auto const& layout = *rows.Rows();
  auto const job = forest->Margins(RangeOf(model, trees), layout.Rows());
  layout.Devices().Run([&](int rank, Stream& stream) {
    if (layout.RowsOn(rank) == 0) return;
    job.prepare(stream)(rows.On(rank), margins->On(rank));
    predict::CountRows(stream, layout.RowsOn(rank));
  });
}

void Predictor::AddTrees(ModelView const& model, TreeSelection trees, RowSource const& rows,
                         std::span<float> margins) const {
  auto const call_scope = state_->BeginCall();
  auto const forest = Read(model);
  CheckSplitsLieOnCuts(rows.DecodedFrom(), model, trees.begin, trees.end);
  Run(forest->Margins(RangeOf(model, trees), rows.Rows()), rows, margins);
}

void Predictor::PredictInPlace(ModelView const& model, TreeSelection trees,
                               HostFields const& fields, std::size_t n_columns,
                               std::function<void(predict::HostRowPipeline const&)> const& feed,
                               std::vector<float>* out) const {
  auto const call_scope = state_->BeginCall();
  CheckColumns(model, n_columns);
  auto const forest = Read(model);
  auto const job = forest->Margins(RangeOf(model, trees), fields.n_rows);
  StartMargins(model, fields, out);
  CheckResultSize(job, fields.n_rows, *out);
  auto const context = contexts_.Borrow(state_->Context());
  feed(Open(*context, job, fields.n_rows, n_columns, *out));
}

void Predictor::PredictOnGpu(ModelView const& model, TreeSelection trees,
                             predict::ResidentCall call) const {
  CheckColumns(model, call.rows.Columns());
  if (auto const& given = call.base_margins) {
    CheckBaseMargins(model, call.rows.n_rows, given->n_rows, given->Columns());
  }
  call.base_scores = model.BaseScores();
  auto const forest = Read(model);
  auto const range = RangeOf(model, trees);
  // This needs no CPU threads, and `BeginCall` asks the system how many there are.
  state_->Context().Configure(state_->Current().ForExecution());
  if (predict::PredictFewRows(state_->Context(), *forest, range, state_->Where(), call)) return;

  auto const call_scope = state_->BeginCall();
  auto const context = contexts_.Borrow(state_->Context());
  predict::WaitForArrays(context->On(*call.owner), call);
  predict::PredictResident(*context, forest->Margins(range, call.rows.n_rows), state_->Where(),
                           call);
}

void Predictor::PredictLeaves(ModelView const& model, int n_trees, RowSource const& rows,
                              std::vector<float>* out) const {
  auto const call_scope = state_->BeginCall();
  auto const forest = Read(model);
  auto const job = forest->LeafIds(n_trees);
  CheckSplitsLieOnCuts(rows.DecodedFrom(), model, 0, n_trees);
  out->resize(rows.Rows() * job.width);
  Run(job, rows, *out);
}

void Predictor::Explain(ModelView const& model, int n_trees, RowSource const& rows,
                        HostFields const& fields, Explanation kind, bool approximate,
                        std::vector<float>* out) const {
  auto const call_scope = state_->BeginCall();
  auto const forest = Read(model);
  auto const range = RangeOf(model, {0, n_trees, model.TreeWeights()});
  std::vector<float> starts;
  StartMargins(model, fields, &starts);
  bool const interactions = kind == Explanation::kInteractions;
  auto const job =
      approximate ? forest->ApproxContribs(range, interactions) : forest->Shap(range, interactions);
  CheckSplitsLieOnCuts(rows.DecodedFrom(), model, 0, n_trees);
  out->resize(rows.Rows() * job.width);
  Run(job, rows, *out);

  // The last value of each row and output is the bias.
  auto const expectations = forest->Expectations(range);
  auto const size = job.width / expectations.size();
  ParallelFor(starts.size(), 8192, [&](std::size_t i) {
    (*out)[(i + 1) * size - 1] =
        static_cast<float>(starts[i] + expectations[i % expectations.size()]);
  });
}

/// Reads all of `model`, so that a call beside this one finds nothing left to append.
std::shared_ptr<predict::Model const> Predictor::Read(ModelView const& model) const {
  std::scoped_lock const lock{mutex_};
  // Only a booster says when its model changes, so a predictor without one reads it anew.
  if (!state_->active || copy_ == nullptr ||
      std::cmp_greater(copy_->Trees().trees.size(), model.Trees()) ||
      copy_->Trees().n_features != model.Features() ||
      copy_->Trees().n_outputs != model.Outputs()) {
    copy_ = std::make_shared<predict::Model>(model.Features(), model.Outputs());
  }
  auto forest = std::move(copy_);  // A failure must not leave half a tree in the copy.
  std::vector<predict::SourceNode> nodes;
  for (auto index = static_cast<int>(forest->Trees().trees.size()); index < model.Trees();
       ++index) {
    auto const output = model.ReadTree(index, &nodes);
    forest->Append(nodes, output);
  }
  return copy_ = forest;
}

predict::HostRowPipeline Predictor::Open(ExecutionContext& context, predict::Job const& job,
                                         std::size_t n_rows, std::size_t n_columns,
                                         std::span<float> out) const {
  return {job, predict::PlaceHostRows(context, state_->Where(), job, n_rows, n_columns), n_columns,
          out.data()};
}

void Predictor::Run(predict::Job const& job, RowSource const& rows, std::span<float> out) const {
  CheckResultSize(job, rows.Rows(), out);
  if (job.width == 0) return;
  if (rows.VisitKeptValues([&](RawMatrix const& values) { RunOnKept(job, values, out); })) return;
  auto const context = contexts_.Borrow(state_->Context());
  auto const pipeline = Open(*context, job, rows.Rows(), rows.Columns(), out);
  rows.ForEachPage([&](HostPage const& page) { pipeline.Run(page); });
}

void Predictor::RunOnKept(predict::Job const& job, RawMatrix const& values,
                          std::span<float> out) const {
  auto const& devices = values.Rows()->Devices();
  if (devices.IsGpu() || devices.Size() > 1) return predict::PredictOnShards(job, values, out);
  // They are one array in host memory, which goes to the devices that suit the job.
  auto const rows = [&] {
    StreamScope const scope{devices.At(0)};
    return values.On(0);
  }();
  auto const context = contexts_.Borrow(state_->Context());
  Open(*context, job, rows.n_rows, rows.n_columns, out)
      .Run([&](auto begin, auto end, float* cells) {
        std::copy(rows.dense + begin * rows.n_columns, rows.dense + end * rows.n_columns, cells);
      });
}

}  // namespace shardwood::api
