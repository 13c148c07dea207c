-- Argo CD's health of a Deployment or StatefulSet, by its rollout. docs/workloads.md shows how to
-- install it. It replaces Argo CD's own check, so it also judges workloads that have no rollout.

local spec, status = obj.spec, obj.status or {}
local annotations = obj.metadata.annotations or {}

local function health(name, message)
  return { status = name, message = message }
end

if (status.observedGeneration or 0) < (obj.metadata.generation or 1) then
  return health("Progressing", "Its controller has not seen the last change")
end

-- Only a held workload's phase is current: one that Splitway has left may keep an old one.
if annotations["splitway.io/held"] and (spec.paused or obj.kind == "StatefulSet") then
  local by_phase = {
    awaiting_approval = "Suspended",
    paused = "Suspended",
    rolled_back = "Degraded",
    blocked = "Degraded",
  }
  local phase = annotations["splitway.io/rollout-phase"] or "pending"
  return health(by_phase[phase] or "Progressing", annotations["splitway.io/rollout-reason"])
end

if spec.paused then
  return health("Suspended", "It is paused")
end
for _, condition in ipairs(status.conditions or {}) do
  if condition.reason == "ProgressDeadlineExceeded" then
    return health("Degraded", condition.message)
  end
end

local replicas, updated = spec.replicas or 1, status.updatedReplicas or 0
local due, most = replicas, updated
if obj.kind == "StatefulSet" then
  local strategy = spec.updateStrategy or {}
  local partition = (strategy.rollingUpdate or {}).partition or 0
  due, most = strategy.type == "OnDelete" and 0 or replicas - partition, replicas
end

if updated < due then
  return health("Progressing", updated .. " of " .. due .. " pods are updated")
end
if (status.replicas or 0) > most then
  return health("Progressing", "Old pods are leaving")
end
local available = status.availableReplicas or 0
if available < replicas then
  return health("Progressing", available .. " of " .. replicas .. " pods are available")
end
return health("Healthy")
