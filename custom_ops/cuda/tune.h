#pragma once
#include <cstdlib>
#include <string>
inline int tune(const char* name, int fallback) {
  const char* v = getenv((std::string("PFT_") + name).c_str());
  return v ? atoi(v) : fallback;
}
