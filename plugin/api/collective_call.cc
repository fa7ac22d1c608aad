#include "api/collective_call.h"

#include <optional>

#include "api/services.h"

namespace shardwood::api {
namespace {

thread_local std::optional<Error> last_error;

using Runner = void (Communicator::*)(std::function<void()> const&);

void RunWith(Runner run, std::function<void(Communicator&)> const& work) {
  auto& comm = IsDistributed() ? XGBoostCommunicator() : Communicator::Local();
  try {
    (comm.*run)([&] { work(comm); });
  } catch (Error const& error) {
    last_error = error;
    throw;
  }
}

}  // namespace

void RunCollectively(std::function<void(Communicator&)> const& work) {
  RunWith(&Communicator::RunCollectively, work);
}

void RunOptimistically(std::function<void(Communicator&)> const& work) {
  RunWith(&Communicator::RunOptimistically, work);
}

Error const* FindLastError(std::string_view message) {
  return last_error && last_error->what() == message ? &*last_error : nullptr;
}

}  // namespace shardwood::api
