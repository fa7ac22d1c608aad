#include "api/settings.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <sstream>
#include <string_view>
#include <vector>

#include "api/services.h"
#include "api/test_switches.h"
#include "runtime/error.h"

namespace shardwood::api {
namespace {

constexpr int kFormat = 1;

template <typename T>
T ParseNumber(std::string_view name, std::string_view text, T lowest, T highest) {
  T value{};
  auto const [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || !(value >= lowest && value <= highest)) {
    Fail("Invalid value '", text, "' for ", name, ": expected ",
         std::is_integral_v<T> ? "an integer" : "a number", " from ", lowest, " to ", highest, ".");
  }
  return value;
}

/// Reads "0,2", and Python's way to print a list or a tuple.
std::vector<int> ParseOrdinals(std::string_view name, std::string text) {
  constexpr int kMostGpus = 1024;
  std::replace_if(
      text.begin(), text.end(),
      [](char c) { return std::string_view{"[](),'"}.find(c) != std::string_view::npos; }, ' ');
  std::vector<int> ordinals;
  std::istringstream words{text};
  for (std::string word; words >> word;) {
    auto const ordinal = ParseNumber(name, word, 0, kMostGpus - 1);
    if (std::find(ordinals.begin(), ordinals.end(), ordinal) != ordinals.end()) {
      Fail(name, " lists GPU ", ordinal, " twice. For several shards on one GPU, set n_shards.");
    }
    ordinals.push_back(ordinal);
  }
  return ordinals;
}

bool ParseFlag(std::string_view name, std::string const& text) {
  if (text == "1" || text == "true" || text == "True") return true;
  if (text == "0" || text == "false" || text == "False") return false;
  Fail("Invalid value '", text, "' for ", name, ": expected true or false.");
}

ExchangeMethod ParseExchange(std::string const& text) {
  if (text == "auto") return ExchangeMethod::kAuto;
  if (text == "nccl") return ExchangeMethod::kNccl;
  if (text == "copy") return ExchangeMethod::kCopy;
  Fail("Invalid value '", text, "' for exchange: expected auto, nccl or copy.");
}

std::string Join(std::vector<int> const& ordinals) {
  std::string text;
  for (auto const ordinal : ordinals) text += (text.empty() ? "" : ",") + std::to_string(ordinal);
  return text;
}

/// Names only those of the two parameters that are set.
std::string DescribeGpus(Placement const& placement) {
  if (placement.IsDefault()) return "its default choice of GPUs";
  auto count = "n_gpus=" + std::to_string(placement.n_gpus);
  auto const list = "gpu_ids='" + Join(placement.gpu_ids) + "'";
  if (placement.gpu_ids.empty()) return count;
  return placement.n_gpus < 0 ? list : count + " and " + list;
}

}  // namespace

ExecutionSettings Settings::ForExecution() const {
  return {timeout_seconds, placement.max_gpu_memory, CurrentTuning(), exchange};
}

ShardParam::ShardParam()
    : text_{{"n_gpus", "-1"},         {"gpu_ids", ""},
            {"n_shards", "0"},        {"bootstrap", "0"},
            {"shard_timeout", "600"}, {"max_gpu_memory", "0"},
            {"exchange", "auto"},     {"device", ""}} {}

std::set<std::string> ShardParam::Names() const {
  std::set<std::string> names;
  for (auto const& entry : text_) names.insert(entry.first);
  return names;
}

void ShardParam::Update(Args const& args) {
  std::map<std::string, std::string> const given{args.begin(), args.end()};
  // A new list of GPUs is meant whole, whatever count went with the old one.
  if (given.contains("gpu_ids") && !given.at("gpu_ids").empty()) text_["n_gpus"] = "-1";
  for (auto& [name, text] : text_) {
    if (given.contains(name)) text = given.at(name);
  }
}

Settings ShardParam::Parse() const {
  Settings settings;
  auto& placement = settings.placement;
  placement.n_gpus = ParseNumber("n_gpus", text_.at("n_gpus"), -1, std::numeric_limits<int>::max());
  placement.gpu_ids = ParseOrdinals("gpu_ids", text_.at("gpu_ids"));
  placement.n_shards = ParseNumber("n_shards", text_.at("n_shards"), 0, kMaxShards);
  if (placement.IsDefault()) {
    auto const& device = text_.at("device");
    if (device == "cpu") placement.n_gpus = 0;
    // Like XGBoost, a machine without any GPU takes every such device as the CPU, with a warning.
    if ((device.starts_with("cuda:") || device.starts_with("gpu:")) && VisibleGpus() > 0) {
      placement.gpu_ids = ParseOrdinals("device", device.substr(device.find(':') + 1));
    }
  }
  settings.bootstrap = ParseFlag("bootstrap", text_.at("bootstrap"));
  settings.exchange = ParseExchange(text_.at("exchange"));
  settings.timeout_seconds = ParseNumber("shard_timeout", text_.at("shard_timeout"), 1e-3, 1e9);
  placement.max_gpu_memory = static_cast<std::size_t>(
      ParseNumber("max_gpu_memory", text_.at("max_gpu_memory"), 0.0, 1e18));
  return settings;
}

void ShardParam::ShrinkToFit() {
  auto const stored = Parse().placement;
  auto placement = stored;
  if (!shardwood::ShrinkToFit(&placement)) return;
  bool const is_from_device =
      !stored.gpu_ids.empty() && ParseOrdinals("gpu_ids", text_["gpu_ids"]).empty();
  std::ostringstream message;
  message << "This booster was stored with "
          << (is_from_device ? "device='" + text_["device"] + "'" : DescribeGpus(stored))
          << ", but this process sees " << VisibleGpus() << " GPU(s). Shardwood goes on with "
          << DescribeGpus(placement) << ". The results are the same.";
  Warn(message.str());
  text_["n_gpus"] = std::to_string(placement.n_gpus);
  text_["gpu_ids"] = Join(placement.gpu_ids);
  text_["device"] = "";
}

Args ShardParam::Save() const {
  Args saved{text_.begin(), text_.end()};
  saved.emplace_back("shard_format", std::to_string(kFormat));
  return saved;
}

void ShardParam::Load(Args const& saved) {
  *this = {};
  for (auto const& [name, text] : saved) {
    if (name == "shard_format" && text != std::to_string(kFormat)) {
      Fail("This configuration has shard_param format ", text, ", and this release reads format ",
           kFormat, ". Upgrade Shardwood, or move the model with save_model.");
    }
    if (text_.contains(name)) text_[name] = text;
  }
}

}  // namespace shardwood::api
