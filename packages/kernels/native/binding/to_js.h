#pragma once

#include <napi.h>

#include "runner/runner_thread.h"

namespace slipstream {

// A fault becomes an Error, and every other outcome its twin in src/.
Napi::Value outcomeToJs(Napi::Env env, const Outcome& outcome);

template <typename Item>
Napi::Array listToJs(Napi::Env env, const std::vector<Item>& items) {
  Napi::Array array = Napi::Array::New(env, items.size());
  for (uint32_t i = 0; i < items.size(); ++i) array.Set(i, items[i]);
  return array;
}

}  // namespace slipstream
