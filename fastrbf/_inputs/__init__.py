"""The one door for arguments: whatever users pass is checked and converted here."""
