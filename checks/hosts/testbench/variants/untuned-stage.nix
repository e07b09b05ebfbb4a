# What the boot entry of `takt.stages = [ "untuned" ]` boots.
{ takt.stage = "untuned"; }
