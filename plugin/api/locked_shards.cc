#include "api/locked_shards.h"

#include <algorithm>
#include <string>
#include <utility>

#include "api/direct_call.h"
#include "api/services.h"
#include "api/version.h"
#include "collective/communicator.h"

namespace shardwood::api {

LockedShards::LockedShards(Communicator& comm, ExecutionContext& context,
                           Placement const& placement, Footprint footprint, MatrixView matrix)
    : is_distributed_{comm.IsDistributed()}, matrix_{std::move(matrix)}, lock_{Matrix()->Mutex()} {
  auto& shards = *Matrix();
  auto const& host = matrix_.fields;
  if (!IsDistributed()) shards.ForgetOtherWorkers();
  auto const hashes = is_distributed_ ? shards.HostHashes().Of(host) : FieldHashes{};
  bool const must_agree = is_distributed_ && shards.AgreeOnRows(comm, host.n_rows, hashes);
  shards.Place(context, placement, host, matrix_.n_columns, footprint);
  if (!must_agree) return;
  comm.Agree({{"Shardwood version", Version()},
              {"XGBoost release", XGBoostRelease()},
              {"columns", std::to_string(matrix_.n_columns)}});
  shards.UpdateFields(host, hashes);
  shards.AgreeOnFields(comm, hashes);
}

Fields const& LockedShards::FreshFields() const {
  auto& shards = *Matrix();
  if (is_distributed_) return shards.CurrentFields();  // The constructor checked them.
  auto* const call = DirectCall::Current();
  if (call == nullptr || std::ranges::count(call->fresh, &shards) == 0) {
    shards.UpdateFields(matrix_.fields, shards.HostHashes().Of(matrix_.fields));
    if (call != nullptr) call->fresh.push_back(&shards);
  }
  return shards.CurrentFields();
}

}  // namespace shardwood::api
