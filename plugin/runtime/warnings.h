// Warnings from the engine. Only the caller's thread can reach XGBoost's log, so they wait here
// until a call into the engine ends.
#pragma once

#include <string>
#include <vector>

namespace shardwood {

/// Any thread may call this.
void QueueWarning(std::string message);
/// Empties the queue, and returns what it held, oldest first.
std::vector<std::string> TakeWarnings();

}  // namespace shardwood
