// `DeviceGroup::CollectiveLock`, which also chooses between NCCL and copies.
#include <algorithm>
#include <exception>
#include <set>
#include <string>
#include <utility>

#include "collective/device_group.h"
#include "collective/local_links.h"
#include "collective/nccl_library.h"
#include "collective/transport.h"
#include "collective/watchdog.h"
#include "runtime/error.h"
#include "runtime/peer_copy.h"
#include "runtime/test_switches.h"
#include "runtime/warnings.h"

namespace shardwood {
namespace {

struct LocalState {
  std::mutex mutex;
  LocalLinks links;
  /// The sets of GPUs on which NCCL could not start. Only exchange="nccl" tries them again.
  std::set<std::vector<Device*>> failed;
};

// Never destroyed: NCCL cannot be shut down once CUDA is unloading.
LocalState& Local() {
  static auto* const state = new LocalState;
  return *state;
}

ExchangeMethod MethodOf(DeviceGroup const& group) { return group.GetContext().Settings().exchange; }

bool AllLinksAreTrusted(DeviceGroup const& group) {
  return group.HoldsForAllPairs(
      [](Stream& target, Stream& source) { return PeerCopy{target, source}.IsTrusted(); });
}

/// Null if the group may try NCCL.
char const* WhyNotNccl(DeviceGroup const& group) {
  if (MethodOf(group) == ExchangeMethod::kCopy) return "exchange is 'copy'";
  if (group.Spills()) return "some rows are streamed from host memory";
  if (GetSwitch(Switch::kNcclFails) > 0 || Nccl::stand_in != nullptr) return nullptr;
  if (!group.IsGpu()) return "the rows are on the CPU";
  if (GetSwitch(Switch::kLogicalGpus) > 0 && GetSwitch(Switch::kSharedGpuNccl) == 0) {
    return "the GPUs are all the same physical GPU";
  }
  if (Nccl::Installed() == nullptr) return "it is not installed. Install shardwood[nccl]";
  if (!AllLinksAreTrusted(group)) return "direct copies between the GPUs deliver wrong bytes";
  return nullptr;
}

/// Throws if the user has asked for NCCL by name.
void RefuseIfNcclIsRequired(DeviceGroup const& group, std::string const& why_not) {
  if (MethodOf(group) != ExchangeMethod::kNccl) return;
  Fail("exchange is 'nccl', but NCCL cannot be used: ", why_not,
       ". With exchange='auto', Shardwood uses copies instead.");
}

/// Null, with a warning, if NCCL cannot start.
std::unique_ptr<Transport> TryNccl(Communicator& comm, DeviceGroup const& group, NcclMode mode) {
  try {
    if (GetSwitch(Switch::kNcclFails) > 0) throw NcclError{"Injected fault at: NCCL's start"};
    return MakeNcclTransport(comm, group, mode);
  } catch (NcclError const& error) {
    RefuseIfNcclIsRequired(group, error.what());
    QueueWarning(std::string{"NCCL could not start, so Shardwood uses copies instead. That is "} +
                 "slower, and the results are the same. The usual causes are a small /dev/shm, "
                 "and an NCCL that was built for another CUDA. Set exchange='copy' to choose "
                 "copies without this warning. The error was: " +
                 error.what());
    return nullptr;
  }
}

/// Null unless NCCL starts on all workers.
///
/// The collectives use blocking communicators. But where one rank cannot start, the others' threads
/// would be lost in that call for ever. So non-blocking ones first show that all ranks can.
std::unique_ptr<Transport> StartNccl(Communicator& comm, DeviceGroup const& group) {
  std::unique_ptr<Transport> transport;
  for (auto const mode : {NcclMode::kNonBlocking, NcclMode::kBlocking}) {
    transport.reset();
    transport = TryNccl(comm, group, mode);
    if (comm.Any(transport == nullptr)) return nullptr;
  }
  return transport;
}

/// NCCL among the GPUs of this process, or null for copies. `Local().mutex` must be held.
Transport* ConnectDevices(DeviceGroup const& group) {
  auto const& devices = group.Members();
  // One GPU and its spill device are no GPUs that NCCL could connect.
  if (std::ranges::count(devices, false, &Device::IsSpill) == 1) return nullptr;
  if (auto const* const why_not = WhyNotNccl(group)) {
    RefuseIfNcclIsRequired(group, why_not);
    return nullptr;
  }
  auto& local = Local();
  if (GetSwitch(Switch::kNcclFails) > 0) local.links.Drop(devices);  // So that it has to start.
  if (auto* const kept = local.links.Find(devices)) return kept;
  if (local.failed.contains(devices) && MethodOf(group) != ExchangeMethod::kNccl) return nullptr;
  local.links.MakeRoomFor(devices);
  auto transport = StartNccl(Communicator::Local(), group);
  if (!transport) {
    local.failed.insert(devices);
    return nullptr;
  }
  local.failed.erase(devices);
  return local.links.Add(devices, std::move(transport));
}

/// NCCL among the GPUs of all workers, or null unless they can all use it. `comm` keeps it.
Transport* ConnectWorkers(Communicator& comm, DeviceGroup const& group) {
  auto const* const why_not = WhyNotNccl(group);
  if (why_not != nullptr) RefuseIfNcclIsRequired(group, why_not);
  bool const is_required = MethodOf(group) == ExchangeMethod::kNccl;
  Communicator::GpuLink::Terms const terms{group.Members(), comm.Rank(), comm.Size(),
                                           why_not != nullptr, is_required};
  auto& link = comm.gpu_link;
  if (comm.AllConfirm(link.agreement != 0 && link.terms == terms, link.agreement)) {
    return link.transport.get();
  }
  link = {};
  auto const id = comm.NewSharedId();
  std::unique_ptr<Transport> transport;
  if (!comm.Any(terms.lacks_nccl || (comm.nccl_has_failed && !is_required))) {
    transport = StartNccl(comm, group);
    comm.nccl_has_failed = transport == nullptr;
  }
  if (transport == nullptr) RefuseIfNcclIsRequired(group, "another worker cannot use it");
  link.id = transport != nullptr ? id : 0;
  link.agreement = id;
  link.terms = terms;
  link.transport = std::move(transport);
  return link.transport.get();
}

}  // namespace

DeviceGroup::CollectiveLock::CollectiveLock(Communicator& comm, DeviceGroup& group)
    : comm_{comm},
      group_{group},
      lock_{Local().mutex, std::defer_lock},
      exceptions_{std::uncaught_exceptions()} {
  if (group.IsAlone(comm)) return;
  auto& context = group.GetContext();
  Transport* nccl = nullptr;
  if (comm.IsDistributed()) {
    watch_workers_.emplace(context, [&comm] { comm.CheckOtherWorkers(); });
    nccl = ConnectWorkers(comm, group);
  }
  // Copies cannot deadlock. And where the workers are threads of one process, one of them would
  // wait for the lock while its holder waits for that worker.
  if (group.Size() > 1 && (!comm.IsDistributed() || nccl != nullptr)) lock_.lock();
  if (!comm.IsDistributed()) nccl = ConnectDevices(group);
  group.transport_ = nccl != nullptr ? nccl : &CopyTransport(group);
  if (nccl == nullptr) return;
  watch_nccl_.emplace(context, [nccl] { nccl->CheckAsyncErrors(); });
  // Within one process, a collective is queued for all ranks or for none.
  if (!comm.IsDistributed()) return;
  watchdog_ = std::make_unique<Watchdog>(
      *nccl, [&comm] { comm.CheckOtherWorkers(); },
      Watchdog::Seconds{context.Settings().timeout_seconds});
}

DeviceGroup::CollectiveLock::~CollectiveLock() noexcept(false) {
  if (group_.IsAlone(comm_)) return;
  auto const aborted_for = watchdog_ ? watchdog_->Stop() : nullptr;
  group_.transport_ = nullptr;
  watch_nccl_.reset();
  watch_workers_.reset();
  bool const is_unwinding = std::uncaught_exceptions() != exceptions_;
  if (!is_unwinding && !aborted_for) return;
  if (lock_) Local().links.Drop(group_.Members());
  if (comm_.IsDistributed()) comm_.gpu_link = {};
  if (!is_unwinding) std::rethrow_exception(aborted_for);
}

}  // namespace shardwood
