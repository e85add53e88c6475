-- For wrk: asks for many URLs on 50 hosts, and ends with one line of JSON.
local requests, last = {}, 0

function init()
  for i = 1, 10000 do
    local target = string.format("https%%3A%%2F%%2Fshop%d.test%%2Fitem%%2F%d", i % 50, i)
    requests[i] = wrk.format(nil, wrk.path .. "&url=" .. target)
  end
end

function request()
  last = last % #requests + 1
  return requests[last]
end

function done(summary)
  local errors = summary.errors
  local failed = errors.status + errors.connect + errors.read + errors.write + errors.timeout
  local line = '{"requests": %d, "seconds": %f, "failed": %d}'
  print(string.format(line, summary.requests, summary.duration / 1e6, failed))
end
