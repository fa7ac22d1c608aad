#include "collective/group.h"

#include <exception>
#include <future>
#include <map>
#include <utility>

#include "collective/transport.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "runtime/test_seam.h"
#include "runtime/threads.h"
#include "runtime/worker.h"

namespace shardwood {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::pair<std::vector<Device*>, std::int64_t>, Group> groups;
  std::mutex turn;
};

// Never destroyed: NCCL cannot be shut down once CUDA is unloading.
Registry& Groups() {
  static auto* const registry = new Registry;
  return *registry;
}

std::unique_ptr<Transport> MakeTransport(Group const& group) {
#if SHARDWOOD_CUDA
  bool const share_a_gpu = GetSwitch(Switch::kLogicalGpus) > 0;
  if (group.IsGpu() && (!share_a_gpu || GetSwitch(Switch::kSharedGpuNccl) > 0)) {
    if (auto nccl = MakeNcclTransport(group)) return nccl;
  }
#endif
  return MakeCopyTransport(group);
}

}  // namespace

Group::Group(std::vector<Device*> devices) : devices_{std::move(devices)} {}

Group::~Group() = default;

Group& Group::Of(std::vector<Device*> const& devices) {
  std::scoped_lock const lock{Groups().mutex};
  auto const transport = devices.size() > 1 ? GetSwitch(Switch::kSharedGpuNccl) : 0;
  return Groups().groups.try_emplace({devices, transport}, devices).first->second;
}

void Group::Run(std::function<void(int, Device&)> const& step) const {
  if (Size() == 1) {
    DeviceScope const scope{At(0)};
    step(0, At(0));
    return;
  }
  auto limits = CurrentLimits();
  limits.threads = std::max(1, limits.threads / Size());
  LimitScope const share{limits};
  std::vector<std::future<void>> others;
  others.reserve(Size() - 1);
  std::exception_ptr error;
  try {
    for (int rank = 1; rank < Size(); ++rank) {
      others.push_back(PostTo(At(rank), [&, rank] { step(rank, At(rank)); }));
    }
    DeviceScope const scope{At(0)};
    step(0, At(0));
  } catch (...) {
    error = std::current_exception();
  }
  for (auto const& other : others) other.wait();
  if (error) std::rethrow_exception(error);
  for (auto& other : others) other.get();
}

void Group::Exchange(RankData const& data, std::size_t bytes,
                     std::function<void(Transport&, std::span<std::int64_t* const>)> const& start) {
  if (Size() == 1 || bytes == 0) return;
  std::vector<std::int64_t*> arrays;
  for (int rank = 0; rank < Size(); ++rank) {
    DeviceScope const scope{At(rank)};
    arrays.push_back(data(rank));
  }
  FaultPoint("collective");
  if (!transport_) transport_ = MakeTransport(*this);
  start(*transport_, arrays);
  AddStat(Stat::kExchanges);
  AddStat(Stat::kBytesExchanged, static_cast<std::int64_t>(bytes));
}

void Group::AllReduce(Op op, RankData const& data, std::size_t count) {
  Exchange(data, count * sizeof(std::int64_t), [&](Transport& transport, Transport::Arrays arrays) {
    transport.AllReduce(op, arrays, count);
  });
}

void Group::ReduceScatter(RankData const& data, std::size_t count) {
  Exchange(data, count * Size() * sizeof(std::int64_t),
           [&](Transport& transport, Transport::Arrays arrays) {
             transport.ReduceScatter(arrays, count);
           });
}

void Group::Join() {
  if (transport_) transport_->Join();
}

Group::Turn::Turn(Group& group)
    : group_{group},
      lock_{Groups().turn, std::defer_lock},
      exceptions_{std::uncaught_exceptions()} {
  if (group_.Size() > 1) lock_.lock();
}

Group::Turn::~Turn() {
  if (lock_ && std::uncaught_exceptions() > exceptions_) group_.transport_.reset();
}

std::vector<std::int64_t> Group::Reduce(
    Op op, std::size_t count, std::function<void(int, Device&, std::int64_t*)> const& step) {
  std::vector<std::int64_t> result(count, Identity(op));
  std::vector<std::vector<std::int64_t>> parts(Size());
  Run([&](int rank, Device& device) {
    Buffer<std::int64_t> const values{device, std::span<std::int64_t const>{result}};
    step(rank, device, values.Data());
    parts[rank] = values.ToHost();
  });
  for (auto const& part : parts) {
    for (std::size_t i = 0; i < count; ++i) result[i] = Combine(op, result[i], part[i]);
  }
  return result;
}

}  // namespace shardwood
