#include "api/collective_call.h"

#include <optional>

#include "api/services.h"

namespace shardwood::api {
namespace {

thread_local std::optional<Error> last_error;

}  // namespace

void RunCollectively(std::function<void(Communicator&)> const& work) {
  auto& comm = IsDistributed() ? XGBoostCommunicator() : Communicator::Local();
  try {
    comm.RunCollectively([&] { work(comm); });
  } catch (Error const& error) {
    last_error = error;
    throw;
  }
}

Error const* FindLastError(std::string_view message) {
  return last_error && last_error->what() == message ? &*last_error : nullptr;
}

}  // namespace shardwood::api
