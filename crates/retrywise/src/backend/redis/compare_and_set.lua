-- Writes every key or none. ARGV holds three values for each key: the revision that it must
-- still have ('' if it must be absent), its new value ('' to leave it), and the seconds to keep
-- it (0 for ever). A value starts with its revision, which is 16 characters long.
for i, key in ipairs(KEYS) do
  if redis.call('GETRANGE', key, 0, 15) ~= ARGV[3 * i - 2] then
    return 0
  end
end
for i, key in ipairs(KEYS) do
  local value, seconds = ARGV[3 * i - 1], ARGV[3 * i]
  if value ~= '' and seconds == '0' then
    redis.call('SET', key, value)
  elseif value ~= '' then
    redis.call('SET', key, value, 'EX', seconds)
  end
end
return 1
