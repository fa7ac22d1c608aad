// Keeps margins on the shards during a round or an evaluation.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "data/layout/column.h"
#include "data/matrix.h"

namespace shardwood::api {

/// Marks the calling thread as inside `ShardwoodUpdateOneIter`, `ShardwoodEvalOneIter` or
/// `ShardwoodTrainingMargins`.
///
/// XGBoost asks a booster for margins in the same way whether they go to the user or only to the
/// objective and the metrics. In these calls they never reach the user through XGBoost, so they
/// stay on the shards and XGBoost's vector is left empty. This is a thread-local because XGBoost's
/// learner stands between those calls and the booster, and passes nothing of ours along.
class DirectCall {
 public:
  DirectCall();
  DirectCall(DirectCall const&) = delete;
  DirectCall& operator=(DirectCall const&) = delete;
  ~DirectCall();

  /// Null outside such a call.
  static DirectCall* Current();

  /// What XGBoost's empty vector stands for: the margins of the set that is being evaluated, and
  /// after `EvalTransform` its predictions. Replace it, but do not write to it. Null if XGBoost's
  /// vector holds the values.
  std::shared_ptr<Column<float> const> predictions;

  /// The margins for the next round are to be left in `predictions`, for a custom objective.
  bool wants_training_margins = false;

  /// The matrices whose fields were checked in this call. No setter can run before it ends.
  std::vector<ShardedMatrix const*> fresh;

  /// Takes back a change that must not outlast this call, even if an error ends it. May be empty.
  std::function<void()> undo;
  /// Runs `undo` and empties it. The destructor calls this too.
  void Undo();

 private:
  DirectCall* outer_;
};

}  // namespace shardwood::api
