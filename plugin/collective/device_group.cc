#include "collective/device_group.h"

#include <exception>
#include <future>
#include <map>
#include <random>
#include <utility>

#include "collective/nccl_library.h"
#include "collective/transport.h"
#include "collective/communicator.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "runtime/test_switches.h"
#include "runtime/threads.h"
#include "runtime/worker.h"

namespace shardwood {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::pair<std::vector<Stream*>, std::int64_t>, DeviceGroup> groups;
  std::mutex turn;
};

// Never destroyed: NCCL cannot be shut down once CUDA is unloading.
Registry& Groups() {
  static auto* const registry = new Registry;
  return *registry;
}

bool CanUseNccl(DeviceGroup const& group) {
  bool const share_a_gpu = GetSwitch(Switch::kLogicalGpus) > 0;
  return group.IsGpu() && !group.Spills() &&
         (!share_a_gpu || GetSwitch(Switch::kSharedGpuNccl) > 0) && Nccl::Installed() != nullptr;
}

Transport* WorldLink() {
  return Communicator::Current() != nullptr ? Communicator::Current()->link.transport.get() : nullptr;
}

/// Then a process's devices add up by copies, which need no turn. Ranks that are threads of one
/// process would otherwise wait for the turn while its holder waits for them.
bool CopiesWithinWorld() { return Communicator::Current() != nullptr && WorldLink() == nullptr; }

}  // namespace

#if !SHARDWOOD_CUDA
std::unique_ptr<Transport> MakeNcclTransport(DeviceGroup const&) { Fail(WhyNoGpu()); }
#endif

DeviceGroup::DeviceGroup(std::vector<Stream*> devices) : devices_{std::move(devices)} {}

DeviceGroup::~DeviceGroup() = default;

DeviceGroup& DeviceGroup::Of(std::vector<Stream*> const& devices) {
  std::scoped_lock const lock{Groups().mutex};
  auto const transport = devices.size() > 1 ? GetSwitch(Switch::kSharedGpuNccl) : 0;
  return Groups().groups.try_emplace({devices, transport}, devices).first->second;
}

void DeviceGroup::Run(std::function<void(int, Stream&)> const& step) const {
  if (Size() == 1) {
    StreamScope const scope{At(0)};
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
    StreamScope const scope{At(0)};
    step(0, At(0));
  } catch (...) {
    error = std::current_exception();
  }
  for (auto const& other : others) other.wait();
  if (error) std::rethrow_exception(error);
  for (auto& other : others) other.get();
}

void DeviceGroup::Exchange(RankData const& data, std::size_t bytes,
                     std::function<void(Transport&, std::span<std::int64_t* const>)> const& start) {
  if ((Size() == 1 && WorldLink() == nullptr) || bytes == 0) return;
  std::vector<std::int64_t*> arrays;
  for (int rank = 0; rank < Size(); ++rank) {
    StreamScope const scope{At(rank)};
    arrays.push_back(data(rank));
  }
  FaultPoint("collective");
  if (Communicator::Current() != nullptr) {
    WorldLink() != nullptr ? start(*WorldLink(), arrays) : start(*MakeCopyTransport(*this), arrays);
  } else {
    if (!transport_)
      transport_ = CanUseNccl(*this) ? MakeNcclTransport(*this) : MakeCopyTransport(*this);
    start(*transport_, arrays);
  }
  AddStat(Stat::kExchanges);
  AddStat(Stat::kBytesExchanged, static_cast<std::int64_t>(bytes));
}

void DeviceGroup::AllReduce(Op op, RankData const& data, std::size_t count) {
  Exchange(data, count * sizeof(std::int64_t), [&](Transport& transport, Transport::Arrays arrays) {
    transport.AllReduce(op, arrays, count);
  });
  if (CopiesWithinWorld()) AllReduceOnHost(op, data, count);
}

void DeviceGroup::AllReduceOnHost(Op op, RankData const& data, std::size_t count) {
  auto const bytes = count * sizeof(std::int64_t);
  Join();
  StreamScope const scope{At(0)};
  std::vector<std::int64_t> copy(IsGpu() ? count : 0);
  std::span const values{IsGpu() ? copy.data() : data(0), count};
  if (IsGpu()) At(0).Download(values.data(), data(0), bytes);
  Communicator::Current()->AllReduce(op, values);
  Run([&](int rank, Stream& stream) {
    if (data(rank) != values.data()) stream.Upload(data(rank), values.data(), bytes);
  });
  AddStat(Stat::kExchanges);
  AddStat(Stat::kBytesExchanged, static_cast<std::int64_t>(bytes));
}

void DeviceGroup::ConnectToWorld() {
  auto& world = *Communicator::Current();
  auto& link = world.link;
  auto const id =
      link.group == this && link.rank == world.Rank() && link.size == world.Size() ? link.id : 0;
  auto const largest = world.Largest({id, ~id, CanUseNccl(*this) ? 0 : 1});
  if (largest[0] != 0 && largest[0] == ~largest[1] && largest[2] == 0) return;
  link = {};
  if (largest[2] != 0) return;
  std::random_device entropy;
  auto const fresh = LargestInWorld(std::uniform_int_distribution<std::int64_t>{1}(entropy));
  link = {MakeNcclTransport(*this), fresh, this, world.Rank(), world.Size()};
}

void DeviceGroup::ReduceScatter(RankData const& data, std::size_t count) {
  Exchange(data, count * Size() * sizeof(std::int64_t),
           [&](Transport& transport, Transport::Arrays arrays) {
             transport.ReduceScatter(arrays, count);
           });
}

void DeviceGroup::Join() {
  if (auto* const transport = Communicator::Current() != nullptr ? WorldLink() : transport_.get())
    transport->Join();
}

DeviceGroup::CollectiveLock::CollectiveLock(DeviceGroup& group)
    : group_{group},
      lock_{Groups().turn, std::defer_lock},
      exceptions_{std::uncaught_exceptions()} {
  if (Communicator::Current() != nullptr) group_.ConnectToWorld();
  if (group_.Size() > 1 && !CopiesWithinWorld()) lock_.lock();
}

DeviceGroup::CollectiveLock::~CollectiveLock() {
  if (std::uncaught_exceptions() == exceptions_) return;
  if (lock_) group_.transport_.reset();
  if (Communicator::Current() != nullptr) Communicator::Current()->link = {};
}

std::vector<std::int64_t> DeviceGroup::Reduce(
    Op op, std::size_t count, std::function<void(int, Stream&, std::int64_t*)> const& step) {
  std::vector<std::int64_t> result(count, Identity(op));
  std::vector<std::vector<std::int64_t>> parts(Size());
  Run([&](int rank, Stream& stream) {
    Buffer<std::int64_t> const values{stream, std::span<std::int64_t const>{result}};
    step(rank, stream, values.Data());
    parts[rank] = values.ToHost();
  });
  for (auto const& part : parts) {
    for (std::size_t i = 0; i < count; ++i) result[i] = Combine(op, result[i], part[i]);
  }
  if (Communicator::Current() != nullptr) Communicator::Current()->AllReduce(op, result);
  return result;
}

}  // namespace shardwood
