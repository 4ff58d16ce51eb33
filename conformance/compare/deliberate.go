package compare

var refusals = []Known{}
var deliberate = []Known{}
