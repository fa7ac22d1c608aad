#include "collective/device_group.h"

#include <exception>
#include <future>
#include <map>
#include <utility>

#include "collective/communicator.h"
#include "collective/transport.h"
#include "runtime/device_thread.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "runtime/test_switches.h"
#include "runtime/threads.h"

namespace shardwood {

namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::pair<ExecutionContext const*, std::vector<Device*>>, DeviceGroup> groups;
};

// Never destroyed: Python may free a DMatrix after the static destructors have run.
Registry& Groups() {
  static auto* const registry = new Registry;
  return *registry;
}

/// Whether the workers have no NCCL between them. Each then adds up its own devices' arrays by
/// copies, and the workers add up the results in host memory.
bool ExchangesOnHost(Communicator const& comm) {
  return comm.IsDistributed() && comm.gpu_link.transport == nullptr;
}

}  // namespace

DeviceGroup::DeviceGroup(ExecutionContext& context, std::vector<Device*> devices)
    : devices_{std::move(devices)} {
  for (auto* const device : devices_) streams_.push_back(&context.On(*device));
}

DeviceGroup& DeviceGroup::Of(ExecutionContext& context, std::vector<Device*> const& devices) {
  auto& registry = Groups();
  std::scoped_lock const lock{registry.mutex};
  return registry.groups.try_emplace({&context, devices}, context, devices).first->second;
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

Transport& DeviceGroup::TransportFor(Communicator& comm) const {
  auto* const nccl = comm.IsDistributed() ? comm.gpu_link.transport.get() : local_nccl_;
  return nccl != nullptr ? *nccl : CopyTransport();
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

void DeviceGroup::ReduceScatter(RankData const& data, std::size_t count) {
  Exchange(Communicator::Local(), data, count * Size() * sizeof(std::int64_t),
           [&](Transport& transport, Transport::Arrays arrays) {
             transport.ReduceScatter(*this, arrays, count);
           });
}

void DeviceGroup::Join(Communicator& comm) { TransportFor(comm).Join(*this); }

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
