#include "inference/methods.h"

namespace woodbury {

Plan search_automatic(const Search& search, const Record& settings) {
  if (std::optional<Plan> plan = search_spline(search)) return std::move(*plan);
  if (settings["layered"].present())
    return method_of(settings["layered"]).search(search, settings["layered"]);
  const Vector start = search.local_start();
  if (std::optional<Plan> plan = search_few_points(search, settings["inducing"], start))
    return std::move(*plan);
  return search_vecchia(search, settings["vecchia"], start);
}

}  // namespace woodbury
