package compare

var releaseChanges = []Known{}
