// What `api/` needs from the XGBoost that has loaded it. Each adapter defines these functions.
#pragma once

#include <string>

#include "collective/communicator.h"

namespace shardwood::api {

/// The minor release that the adapter serves, such as "3.5".
char const* XGBoostRelease();

/// Goes to XGBoost's log, which Python turns into a warning.
void Warn(std::string const& message);
/// Whether `verbosity` is 2 or more.
bool LogsInfo();
void LogInfo(std::string const& message);

/// Whether this thread is inside one of XGBoost's communicators.
bool IsDistributed();
/// That communicator, which belongs to this thread.
Communicator& XGBoostCommunicator();

}  // namespace shardwood::api
