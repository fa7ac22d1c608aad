#include "collective/device_group.h"

#include <exception>
#include <future>
#include <map>
#include <utility>

#include "collective/communicator.h"
#include "collective/nccl_library.h"
#include "collective/transport.h"
#include "runtime/device_thread.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "runtime/test_switches.h"
#include "runtime/threads.h"

namespace shardwood {

struct DeviceGroup::LocalLink {
  std::unique_ptr<Transport> nccl;  ///< Made on first need. Guarded by the `CollectiveLock`.
};

namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::pair<ExecutionContext const*, std::vector<Device*>>, DeviceGroup> groups;
  std::map<std::vector<Device*>, DeviceGroup::LocalLink> links;
  std::mutex collective_mutex;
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

/// Whether the workers have no NCCL between them. Each then adds up its own devices' arrays by
/// copies, and the workers add up the results in host memory.
bool ExchangesOnHost(Communicator const& comm) {
  return comm.IsDistributed() && comm.gpu_link.transport == nullptr;
}

}  // namespace

#if !SHARDWOOD_CUDA
std::unique_ptr<Transport> MakeNcclTransport(Communicator&, DeviceGroup const&) {
  Fail(WhyNoGpu());
}
#endif

DeviceGroup::DeviceGroup(ExecutionContext& context, std::vector<Device*> devices, LocalLink& link)
    : devices_{std::move(devices)}, local_link_{link} {
  for (auto* const device : devices_) streams_.push_back(&context.On(*device));
}

DeviceGroup& DeviceGroup::Of(ExecutionContext& context, std::vector<Device*> const& devices) {
  auto& registry = Groups();
  std::scoped_lock const lock{registry.mutex};
  return registry.groups.try_emplace({&context, devices}, context, devices, registry.links[devices])
      .first->second;
}

void DeviceGroup::Run(std::function<void(int, Stream&)> const& step) const {
  if (Size() == 1) {
    StreamScope const scope{At(0)};
    step(0, At(0));
    return;
  }
  ThreadScope const share{CpuThreads() / Size()};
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

Transport& DeviceGroup::TransportFor(Communicator& comm) {
  if (comm.IsDistributed()) {
    return ExchangesOnHost(comm) ? CopyTransport() : *comm.gpu_link.transport;
  }
  if (!CanUseNccl(*this)) return CopyTransport();
  if (!local_link_.nccl) local_link_.nccl = MakeNcclTransport(comm, *this);
  return *local_link_.nccl;
}

void DeviceGroup::Exchange(
    Communicator& comm, RankData const& data, std::size_t bytes,
    std::function<void(Transport&, std::span<std::int64_t* const>)> const& start) {
  bool const spans_workers = comm.gpu_link.transport != nullptr;
  if ((Size() == 1 && !spans_workers) || bytes == 0) return;
  std::vector<std::int64_t*> arrays;
  for (int rank = 0; rank < Size(); ++rank) {
    StreamScope const scope{At(rank)};
    arrays.push_back(data(rank));
  }
  FaultPoint("collective");
  // A roll call, since NCCL would wait for ever for a worker that has failed.
  if (spans_workers) comm.AllReduceMax(Communicator::Words{});
  start(TransportFor(comm), arrays);
  AddStat(Stat::kExchanges);
  AddStat(Stat::kBytesExchanged, static_cast<std::int64_t>(bytes));
}

void DeviceGroup::AllReduce(Communicator& comm, Op op, RankData const& data, std::size_t count) {
  Exchange(comm, data, count * sizeof(std::int64_t),
           [&](Transport& transport, Transport::Arrays arrays) {
             transport.AllReduce(*this, op, arrays, count);
           });
  if (ExchangesOnHost(comm)) AllReduceOnHost(comm, op, data, count);
}

void DeviceGroup::AllReduceOnHost(Communicator& comm, Op op, RankData const& data,
                                  std::size_t count) {
  auto const bytes = count * sizeof(std::int64_t);
  StreamScope const scope{At(0)};
  std::vector<std::int64_t> copy(IsGpu() ? count : 0);
  std::span const values{IsGpu() ? copy.data() : data(0), count};
  if (IsGpu()) At(0).Download(values.data(), data(0), bytes);
  comm.AllReduce(op, values);
  Run([&](int rank, Stream& stream) {
    if (data(rank) != values.data()) stream.Upload(data(rank), values.data(), bytes);
  });
  AddStat(Stat::kExchanges);
  AddStat(Stat::kBytesExchanged, static_cast<std::int64_t>(bytes));
}

void DeviceGroup::ConnectWorkers(Communicator& comm) {
  auto& link = comm.gpu_link;
  bool const fits =
      link.devices == devices_ && link.rank == comm.Rank() && link.size == comm.Size();
  auto const id = fits ? link.id : 0;
  auto const [same_link, some_lack_nccl] = comm.Compare(id, !CanUseNccl(*this));
  if (id != 0 && same_link && !some_lack_nccl) return;
  link = {};
  if (some_lack_nccl) return;
  auto const new_id = comm.NewSharedId();
  link = {MakeNcclTransport(comm, *this), new_id, devices_, comm.Rank(), comm.Size()};
}

void DeviceGroup::ReduceScatter(RankData const& data, std::size_t count) {
  Exchange(Communicator::Local(), data, count * Size() * sizeof(std::int64_t),
           [&](Transport& transport, Transport::Arrays arrays) {
             transport.ReduceScatter(*this, arrays, count);
           });
}

void DeviceGroup::Join(Communicator& comm) {
  auto const& nccl = comm.IsDistributed() ? comm.gpu_link.transport : local_link_.nccl;
  if (nccl) nccl->Join(*this);
}

DeviceGroup::CollectiveLock::CollectiveLock(Communicator& comm, DeviceGroup& group)
    : comm_{comm},
      group_{group},
      lock_{Groups().collective_mutex, std::defer_lock},
      exceptions_{std::uncaught_exceptions()} {
  if (comm_.IsDistributed()) group_.ConnectWorkers(comm_);
  // Copies cannot deadlock. And where the workers are threads of one process, one of them would
  // wait for the lock while its holder waits for that worker.
  if (group_.Size() > 1 && !ExchangesOnHost(comm_)) lock_.lock();
}

DeviceGroup::CollectiveLock::~CollectiveLock() {
  if (std::uncaught_exceptions() == exceptions_) return;
  if (lock_) group_.local_link_.nccl.reset();
  if (comm_.IsDistributed()) comm_.gpu_link = {};
}

std::vector<std::int64_t> DeviceGroup::Reduce(
    Communicator& comm, Op op, std::size_t count,
    std::function<void(int, Stream&, std::int64_t*)> const& step) {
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
  comm.AllReduce(op, result);
  return result;
}

}  // namespace shardwood
