// Gives each worker of a distributed job one range of the predictions, so that it can draw its part
// of a curve alone. Only `.cu` files may include this.
#pragma once

#include <vector>

#include "metric/auc.h"

namespace shardwood {

/// Sends each row of `lists`, one list for each device, to the worker whose range holds its
/// prediction, and makes new lists of the rows that arrive. Equal predictions go to one worker.
/// Returns a step that holds the weight of all earlier ranges.
CurveStep DealRowsByRange(Communicator& comm, DeviceGroup const& devices,
                          std::vector<SortedList>* lists);

}  // namespace shardwood
