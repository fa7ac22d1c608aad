// What the wrappers of objectives and of metrics share.
#pragma once

#include <dmlc/registry.h>
#include <xgboost/context.h>
#include <xgboost/json.h>
#include <xgboost/model.h>

#include <memory>

#include "collective/communicator.h"

namespace shardwood::adapter {

/// An objective or metric straight from one of XGBoost's factories, which leaves it without a
/// context.
template <typename Base>
class Upstream {
 public:
  explicit Upstream(Base* object) : object_{object} {}

  /// The wrapper gets its own context only after it is made, and so passes it on each use.
  Base& In(xgboost::Context const* ctx) const {
    auto& own = (*object_).*Access::kContext;
    if (own != ctx) own = ctx;
    return *object_;
  }

  [[nodiscard]] xgboost::Json Config(xgboost::Context const* ctx) const {
    xgboost::Json config{xgboost::Object{}};
    In(ctx).SaveConfig(&config);
    return config;
  }

 private:
  struct Access : Base {
    static constexpr auto kContext = &Access::ctx_;
  };

  std::unique_ptr<Base> object_;
};

/// Replaces the factory of each entry that `is_known` by name with `Factory{entry}`.
template <typename Entry, typename Factory, typename IsKnown>
bool WrapFactories(IsKnown const& is_known) {
  for (auto const* entry : dmlc::Registry<Entry>::List()) {
    if (!is_known(entry->name)) continue;
    dmlc::Registry<Entry>::Get()->__REGISTER_OR_GET__(entry->name).set_body(Factory{*entry});
  }
  return true;
}

/// In a distributed job, throws unless all workers have configured `object` alike. They would
/// otherwise wait in different collectives.
inline void AgreeOnConfig(Communicator& comm, char const* what,
                          xgboost::Configurable const& object) {
  if (!comm.IsDistributed()) return;
  xgboost::Json config{xgboost::Object{}};
  object.SaveConfig(&config);
  comm.Agree({{what, xgboost::Json::Dump(config)}});
}

}  // namespace shardwood::adapter
